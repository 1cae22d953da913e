// Text that is meant to be copied.

import { remember } from './live.js';
import { h } from './render.js';
import { changed } from './state.js';

const SAID_MS = 3000;

/**
 * Reports whether an element's text is on the clipboard now. A page on plain http has no navigator.clipboard.
 * @param {Element} element
 */
async function copyFrom(element) {
  try {
    await navigator.clipboard.writeText(element.textContent ?? '');
    return true;
  } catch {
    getSelection()?.selectAllChildren(element);
    return document.execCommand('copy');
  }
}

/**
 * Shows text with a button that copies it.
 * @param {string} label
 * @param {string} text
 */
export function copyable(label, text) {
  const last = remember('copied', () => ({ text: '', result: '', timer: 0 }));
  const copy = async (/** @type {Event} */ event) => {
    const shown = /** @type {Element} */ (/** @type {Element} */ (event.target).closest('.copyable')?.querySelector('pre'));
    const result = await copyFrom(shown) ? 'Copied' : 'Selected: copy it yourself';
    const forget = () => {
      last.text = '';
      changed();
    };
    clearTimeout(last.timer);
    Object.assign(last, { text, result, timer: setTimeout(forget, SAID_MS) });
    changed();
  };
  return h('div.copyable.field', { role: 'group', 'aria-label': label },
    h('div.line', {}, h('span.dim.grow', {}, label), h('span.dim', { role: 'status' }, last.text === text && last.result),
      h('button.small', { type: 'button', onclick: copy }, 'Copy')),
    h('pre', {}, text));
}
