// Makes sure that a click or a key acts once, and on the row that the operator aimed at. Lists change by themselves, so
// another node's button can take the place of the intended one. Rows with such controls have the class "steady".

import { announce } from './parts.js';

/** How long it takes a person to notice a change, and to stop a click that is under way. */
export const REACTION_MS = 750;

/** @type {WeakMap<Element, {top: number, movedAt: number}>} */
const places = new WeakMap();
let pressedAt = 0;
let lastHeight = 0;
let lastScrollY = 0;
let lastClickRefused = false;

function recordMoves() {
  const rows = document.querySelectorAll('.steady');
  if (rows.length === 0) return;

  // A page that gets shorter may scroll back, which moves even the rows above the change.
  const height = document.documentElement.scrollHeight;
  const scrolledBack = height < lastHeight && scrollY < lastScrollY;
  lastHeight = height;

  for (const row of rows) {
    const top = row.getBoundingClientRect().top + scrollY;
    const place = places.get(row);
    if (!place) places.set(row, { top, movedAt: -Infinity });
    else if (scrolledBack || Math.abs(top - place.top) > 1) places.set(row, { top, movedAt: performance.now() });
  }
}

/** @param {MouseEvent} event */
function ignoreStrayClick(event) {
  const row = /** @type {Element} */ (event.target).closest('button, label')?.closest('.steady');
  const byKeyboard = event.detail === 0; // The focus moves with its row.
  if (!row) return;

  const repeated = event.detail > 1;
  const justMoved = !byKeyboard && pressedAt - (places.get(row)?.movedAt ?? -Infinity) < REACTION_MS;
  if (!repeated && !justMoved) {
    if (lastClickRefused) announce(''); // That nothing was done is no longer true.
    lastClickRefused = false;
    return;
  }
  event.preventDefault();
  event.stopPropagation();
  if (repeated) return;

  lastClickRefused = true;
  announce('The page moved just before your click, so nothing was done. Check it and click again.', true);
}

/** @param {KeyboardEvent} event */
function ignoreHeldEnter(event) {
  if (event.key === 'Enter' && event.repeat && !(event.target instanceof HTMLTextAreaElement)) event.preventDefault();
}

/** Starts to watch the whole page. */
export function ignoreStrayInput() {
  new MutationObserver(recordMoves).observe(document.body, { subtree: true, childList: true, attributeFilter: ['hidden', 'open'] });
  new ResizeObserver(recordMoves).observe(document.body); // A picture that loads moves rows without a mutation.
  addEventListener('scroll', () => { lastScrollY = scrollY; });
  addEventListener('pointerdown', () => { pressedAt = performance.now(); }, { capture: true });
  addEventListener('click', ignoreStrayClick, { capture: true });
  addEventListener('keydown', ignoreHeldEnter, { capture: true });
}
