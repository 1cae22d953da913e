// Keeps a transcript at its end, or once the user has scrolled up, at the message that they read.

const SLACK = 4;

/** @typedef {{atEnd: boolean, top: number, anchor?: HTMLElement, anchorTop: number}} Position */

/** @type {WeakMap<Element, Position>} */
const positions = new WeakMap();

/**
 * Call it after each render and each scroll. A picture that loads, or a change of size, calls it too.
 * @param {HTMLElement} scroller Its only child holds the messages.
 */
export function settle(scroller) {
  const position = positions.get(scroller) ?? observe(scroller);
  if (scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < SLACK) position.atEnd = true;
  else if (scroller.scrollTop < position.top) position.atEnd = false;

  const { anchor, anchorTop } = position;
  if (position.atEnd) scroller.scrollTop = scroller.scrollHeight;
  else if (anchor?.isConnected && anchor.offsetTop !== anchorTop) scroller.scrollTop += anchor.offsetTop - anchorTop;

  position.top = scroller.scrollTop;
  position.anchor = [...scroller.querySelectorAll('article')].find((message) => message.offsetTop + message.offsetHeight > position.top);
  position.anchorTop = position.anchor?.offsetTop ?? 0;
}

/** @param {HTMLElement} scroller */
function observe(scroller) {
  /** @type {Position} */
  const position = { atEnd: true, top: 0, anchorTop: 0 };
  positions.set(scroller, position);
  const observer = new ResizeObserver(() => (scroller.isConnected ? settle(scroller) : observer.disconnect()));
  for (const element of [scroller, ...scroller.children]) observer.observe(element);
  return position;
}

/** @param {HTMLElement | undefined} scroller */
export const isAtEnd = (scroller) => !scroller?.isConnected || (positions.get(scroller)?.atEnd ?? true);

/** @param {HTMLElement | undefined} scroller */
export function goToEnd(scroller) {
  if (!scroller) return;
  scroller.scrollTop = scroller.scrollHeight;
  settle(scroller);
}
