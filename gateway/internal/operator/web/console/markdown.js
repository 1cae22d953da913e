// Shows Markdown that the gateway has parsed.

import { plainLines } from './parts.js';
import { h } from './render.js';

/** @typedef {{tag?: string, text?: string, href?: string, start?: number, align?: string, children?: Element[]}} Element An api.Element. */

const TAGS = new Set('p h3 h4 h5 h6 blockquote ul ol li pre code em strong del br hr tr th td'.split(' '));

/**
 * @param {Element[]} elements
 * @returns {import('./render.js').Child}
 */
export function markdown(elements = []) {
  return elements.map(({ tag = '', text = '', href = '', start, align, children }) => {
    const content = markdown(children);
    if (tag === 'a' && /^(https?:\/\/|mailto:)/.test(href)) return h('a', { href, title: href, target: '_blank', rel: 'noopener noreferrer' }, content);
    if (tag === 'table') return h('div.wide', {}, h('table', {}, h('tbody', {}, content)));
    return TAGS.has(tag) ? h(tag, { start, class: align && `align-${align}` }, content) : plainLines(text) || content;
  });
}
