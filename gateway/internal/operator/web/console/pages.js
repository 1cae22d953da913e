// Long lists are shown a page at a time. The page's number is in the URL.

import { h } from './render.js';
import { queried, setQuery } from './route.js';

/**
 * Returns the items of the page that the URL names, and the controls that turn it.
 * @template T
 * @param {T[]} items
 * @param {number} size
 */
export function paged(items, size) {
  const last = Math.max(1, Math.ceil(items.length / size));
  const page = Math.min(Math.max(Number.parseInt(queried('page'), 10) || 1, 1), last);
  const shown = items.slice((page - 1) * size, page * size);
  const turn = (/** @type {string} */ label, /** @type {number} */ to) => {
    const exists = to >= 1 && to <= last;
    const onclick = (/** @type {Event} */ event) => {
      if (!exists) return;
      setQuery({ page: to === 1 ? '' : String(to) });
      /** @type {Element} */ (event.target).closest('.paged')?.scrollIntoView();
    };
    return h('button.small', { onclick, 'aria-disabled': !exists && 'true' }, label);
  };
  const [from, to, all] = [(page - 1) * size + 1, (page - 1) * size + shown.length, items.length].map((number) => number.toLocaleString('en'));
  return { shown, pager: last > 1 && h('div.row.end', {}, h('span.dim', {}, `${from}–${to} of ${all}`), turn('Previous', page - 1), turn('Next', page + 1)) };
}
