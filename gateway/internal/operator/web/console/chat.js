import { empty, fill, guarded, h, input, media, problemLine, reconcile } from './dom.js';

const MAIN = 'agent:main:main';

/** @param {import('./types.js').Message} message */
function bubble({ role, content, errorMessage, stopReason }) {
  const parts = content.map((part) => {
    if (part.type === 'image') return part.content ? media('image', part.content) : '[a picture]';
    if (part.type === 'toolCall') return h('div.dim', {}, `Calls ${part.name}`);
    return role === 'toolResult' ? part.text?.slice(0, 500) : part.text;
  });
  if (errorMessage) return h('p.problem', {}, ...parts, parts.length > 0 && ' — ', errorMessage);
  return h(`div.bubble.${['user', 'toolResult'].includes(role) ? role : 'assistant'}`, { dir: 'auto' }, ...parts, stopReason === 'aborted' && h('div.dim', {}, 'Stopped'));
}

/**
 * @param {import('./gateway.js').Gateway} gateway
 * @returns {import('./types.js').View}
 */
export function chatView(gateway) {
  let sessionKey = MAIN;
  /** @type {AbortController | undefined} Set while the session is being watched. */
  let watching;
  const [stored, live, problem] = [h('div.stack'), h('div.bubble.assistant', { hidden: true, dir: 'auto' }), problemLine()];
  const transcript = h('div.card.transcript', { role: 'log', tabIndex: 0, ariaLabel: 'Transcript' });
  const sessions = input('select', { ariaLabel: 'Session', className: 'grow', onchange: () => open(sessions.value) });
  const draft = input('textarea', { rows: 1, className: 'grow', placeholder: 'Message the agent', ariaLabel: 'Message' });
  const stop = h('button', { type: 'button', hidden: true, onclick: guarded(problem, () => gateway.call('chat.abort', { sessionKey })) }, 'Stop');
  const form = /** @type {HTMLFormElement} */ (h('form.row', { onsubmit: guarded(problem, send) }, draft, stop, h('button.primary', {}, 'Send')));
  draft.onkeydown = (event) => {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };

  /**
   * Follows the newest text, unless the reader has scrolled up.
   * @param {() => void} change
   */
  function keepingTheEnd(change) {
    const atEnd = transcript.scrollHeight - transcript.scrollTop - transcript.clientHeight < 80;
    change();
    if (atEnd) transcript.scrollTop = transcript.scrollHeight;
  }

  /** @param {boolean} [runEnded] The stored reply takes the place of the live one. */
  async function load(runEnded) {
    const history = await gateway.call('chat.history', { sessionKey, limit: 100 });
    if (history.sessionKey !== sessionKey) return;
    keepingTheEnd(() => {
      fill(stored, ...history.messages.map(bubble));
      if (runEnded && stop.hidden) live.hidden = true;
      fill(transcript, history.messages.length > 0 ? stored : empty('No messages yet', 'Write below. Phones and other tabs in this session see the reply too.'), live);
    });
  }

  /** @param {import('./types.js').RunEvent} event */
  function hear({ state, delta }) {
    const ended = ['final', 'error', 'aborted'].includes(state);
    if (state === 'started' || state === 'watching') fill(live).hidden = stop.hidden = state === 'watching';
    if (delta) keepingTheEnd(() => live.append(delta));
    if (state === 'delta') live.hidden = stop.hidden = false;
    if (ended) stop.hidden = true;
    if (ended || state === 'watching' || state === 'queued') load(ended).then(listSessions).catch(() => {});
  }

  /** @param {string} key */
  function open(key) {
    watching?.abort();
    const mine = (watching = new AbortController());
    sessionKey = key;
    gateway.call('chat.watch', { sessionKey }, hear, mine.signal).catch(() => {
      if (watching === mine) watching = undefined; // The next refresh watches again.
    });
  }

  async function listSessions() {
    /** @type {{sessions: {key: string, displayName?: string}[]}} */
    const listed = await gateway.call('sessions.list', { limit: 100 });
    const names = new Map([[MAIN, ''], [sessionKey, ''], ...listed.sessions.map((s) => /** @type {const} */ ([s.key, s.displayName ?? '']))]);
    reconcile(sessions, [...names], String, ([value, name]) => h('option', { value }, name || value.replace('agent:main:', '')));
    sessions.value = sessionKey;
  }

  /** Returns once the message is stored. The reply comes through the watch. */
  async function send() {
    const message = draft.value.trim();
    if (!message) return;
    draft.value = '';
    transcript.scrollTop = transcript.scrollHeight;
    const queued = new AbortController();
    await gateway.call('chat.send', { sessionKey, message }, () => queued.abort(), queued.signal).catch((error) => {
      draft.value ||= message;
      throw error;
    });
  }

  function begin() {
    open(`agent:main:chat-${new Date().toISOString().slice(0, 19).replace(/\D/g, '')}`);
    draft.focus();
  }

  const element = h('div.stack', {}, h('div.row', {}, sessions, h('button', { onclick: begin }, 'New session')), transcript, problem, form);
  return { title: 'Chat', element, refresh: async () => (watching ? listSessions() : open(sessionKey)) };
}
