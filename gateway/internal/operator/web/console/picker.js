// A field in which to name one of very many nodes.

import { bound, plain } from './parts.js';
import { h } from './render.js';
import { nameOf, oncePerNode } from './state.js';

/** @typedef {import('./types.js').Node} Node */

const MAX_SUGGESTIONS = 20;

const searchTextOf = oncePerNode((node) => `${nameOf(node)}\n${node.nodeId}`.toLowerCase());

/**
 * Returns the node that has text as its id or its name. What a node calls itself does not count.
 * @param {Node[]} nodes
 * @param {string} text
 */
export function picked(nodes, text) {
  const name = text.trim().toLowerCase();
  if (!name) return undefined;
  return nodes.find((node) => node.nodeId === text) ?? nodes.find((node) => node.alias?.toLowerCase() === name);
}

/**
 * @param {string} id One that is unique in the page.
 * @param {string} label
 * @param {{node: string}} draft
 * @param {Node[]} nodes Those to suggest.
 */
export function nodePicker(id, label, draft, nodes) {
  const typed = draft.node.trim().toLowerCase();
  const suggested = [];
  for (const node of nodes) {
    if (suggested.length === MAX_SUGGESTIONS) break;
    if (searchTextOf(node).includes(typed)) suggested.push(node);
  }
  return h('label.field', {}, h('span.dim', {}, label),
    h('input', { name: 'node', list: id, placeholder: 'A name or an id', autocomplete: 'off', spellcheck: 'false', ...bound(draft, 'node') }),
    h('datalist', { id }, suggested.map((node) => h('option', { key: node.nodeId, value: node.alias || node.nodeId, label: plain(nameOf(node)) }))));
}
