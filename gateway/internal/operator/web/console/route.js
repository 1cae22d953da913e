// What is on screen is in the URL, as #view/item?name=value.

import { changed } from './state.js';

/** @typedef {{view: string, item: string, query: URLSearchParams}} Route */

/** @returns {Route} */
function parse() {
  const [, view, item, query] = /** @type {string[]} */ (location.hash.match(/^#?([^/?]*)\/?([^?]*)\??(.*)/s));
  return { view: view || 'overview', item: new URLSearchParams(`item=${item}`).get('item') ?? '', query: new URLSearchParams(query) };
}

export const route = parse();

/** @typedef {Record<string, string | string[] | undefined>} Query Empty values are left out. */

/**
 * @param {URLSearchParams} query
 * @param {Query} changes
 */
function withChanges(query, changes) {
  for (const [name, value] of Object.entries(changes)) {
    query.delete(name);
    for (const one of [value].flat()) if (one) query.append(name, one);
  }
  return query;
}

/** @param {Route} to */
const hashOf = ({ view, item, query }) => `#${view}${item && `/${encodeURIComponent(item)}`}${query.size > 0 ? `?${query}` : ''}`;

/**
 * Returns the link to a view.
 * @param {string} view
 * @param {string} [item]
 * @param {Query} [query]
 */
export const linkTo = (view, item = '', query = {}) => hashOf({ view, item, query: withChanges(new URLSearchParams(), query) });

/**
 * Returns the link to what is on screen, with some of its query changed.
 * @param {Query} changes
 */
export const linkWith = (changes) => hashOf({ ...route, query: withChanges(new URLSearchParams(route.query), changes) });

/** @param {string} name */
export const queried = (name) => route.query.get(name) ?? '';

/**
 * Changes the query with no new entry in the history, as typing in a search box should.
 * @param {Query} changes
 */
export function setQuery(changes) {
  withChanges(route.query, changes);
  try {
    history.replaceState(null, '', hashOf(route));
  } catch {
    // Safari allows only so many changes a minute. The next one catches up.
  }
  changed();
}

/** @param {() => void} onOtherPage Called when the view or its item has changed, and not just the query. */
export function followURL(onOtherPage) {
  addEventListener('hashchange', () => {
    const next = parse();
    const samePage = next.view === route.view && next.item === route.item;
    Object.assign(route, next);
    changed();
    if (!samePage) onOtherPage();
  });
}
