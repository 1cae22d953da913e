// Added to every page of the canvas host: the way from a tap to the agent, and
// live reload.
(() => {
  const page = /** @type {any} */ (window);

  /**
   * Hands a message to the app that shows this page. It reports whether there is one.
   * @param {unknown} message
   */
  function postMessage(message) {
    const text = typeof message === 'string' ? message : JSON.stringify(message);
    const app = ['clawdbotCanvasA2UIAction', 'clawdisCanvasA2UIAction'].map((name) => page.webkit?.messageHandlers?.[name] ?? page[name]).find(Boolean);
    app?.postMessage(text);
    return Boolean(app);
  }

  /** @param {{name: string, id?: string}} action */
  const sendUserAction = (action) => postMessage({ userAction: { id: `${Date.now()}-${Math.random().toString(36).slice(2)}`, ...action } });

  Object.assign(page, { clawdbotPostMessage: postMessage, clawdbotSendUserAction: sendUserAction });
  page.Clawdbot = Object.assign(page.Clawdbot ?? {}, { postMessage, sendUserAction });

  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const socketURL = script.src.replace(/^http/, 'ws').replace(/__\/a2ui\/page\.js$/, `/ws?version=${script.dataset.version ?? ''}`);
  function watch() {
    const socket = new WebSocket(socketURL);
    socket.onmessage = ({ data }) => data === 'reload' && location.reload();
    socket.onclose = () => setTimeout(watch, 3000);
  }
  if (document.documentElement.dataset.reload !== 'no') watch(); // A reload would wipe what A2UI has drawn.
})();
