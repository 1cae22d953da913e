// The list of nodes, where some can be chosen to run a command.

import { remember } from './live.js';
import { fanOuts, manyView } from './many.js';
import { paged } from './pages.js';
import { empty, foreign, nodeLink, pageHead, plain, presenceDot, presenceWords, tagLinks } from './parts.js';
import { h } from './render.js';
import { linkTo, linkWith, queried, setQuery } from './route.js';
import { nameOf, oncePerNode, state } from './state.js';
import { ago, counted, wordsFor } from './text.js';

/** @typedef {import('./types.js').Node} Node */

const PAGE = 25;
const SHOWN_TAGS = 3;

/** @type {{show: string, label: string, keeps: (node: Node) => boolean}[]} */
const FILTERS = [
  { show: '', label: 'All', keeps: () => true },
  { show: 'online', label: 'Online', keeps: (node) => node.connected },
  { show: 'offline', label: 'Offline', keeps: (node) => !node.connected },
  { show: 'reporting', label: 'Reporting', keeps: (node) => state.house.readings.has(node.nodeId) },
];

/** @param {string} text */
const folded = (text) => text.normalize('NFKC').toLowerCase();

const searchTextOf = oncePerNode((node) => folded([nameOf(node), node.nodeId, node.remoteIp, node.platform, ...node.tags.map((tag) => `@${tag}`)].join(' ')));

/** @type {WeakMap<Node[], {texts: string[], tags: string[]}>} */
const indexes = new WeakMap();

/** @param {Node[]} nodes Returns what a search needs, which is made before the first key and not for each. */
function indexOf(nodes) {
  const index = indexes.get(nodes) ?? { texts: nodes.map(searchTextOf), tags: [...new Set(nodes.flatMap((node) => node.tags))].sort() };
  indexes.set(nodes, index);
  return index;
}

/** @returns {Map<string, number>} For each ticked id, when it was paired, so that a tick does not pass to its next owner. */
const ticks = () => remember('ticked nodes', () => new Map());

/** @param {Node} node */
const isTicked = (node) => ticks().get(node.nodeId) === node.createdAtMs;

const tickedNodes = () => (ticks().size > 0 ? state.house.sorted.filter(isTicked) : []);

/**
 * @param {string} label
 * @param {Node[]} nodes
 * @param {number} ticked How many of them are.
 */
function tickBox(label, nodes, ticked) {
  const all = ticked > 0 && ticked === nodes.length;
  const onchange = () => {
    for (const node of nodes) {
      if (all) ticks().delete(node.nodeId);
      else ticks().set(node.nodeId, node.createdAtMs);
    }
  };
  return h('label.tick', {}, h('input', { type: 'checkbox', 'aria-label': label, checked: all, indeterminate: ticked > 0 && !all, onchange }));
}

/** @param {Node} node */
function newestReading(node) {
  const newest = state.house.readings.get(node.nodeId)?.reduce((a, b) => (b.atMs > a.atMs ? b : a));
  return newest && [
    h('span.clipped', {}, foreign(newest.value === null ? newest.name : wordsFor(newest.value).slice(0, 80))),
    h('span.dim.clipped', {}, newest.value !== null && [foreign(newest.name), ' · '], ago(newest.atMs)),
  ];
}

/** @param {Node} node */
const row = (node) => h('li.node-row', { key: node.nodeId },
  tickBox(`Tick ${plain(nameOf(node))}`, [node], Number(isTicked(node))),
  h('div.who', {},
    h('div.line', {}, presenceDot(node), nodeLink(node.nodeId)),
    h('span.dim.clipped', {}, presenceWords(node), [node.platform, node.remoteIp].map((fact) => fact && [' · ', foreign(fact)]))),
  h('div.row.tags', {}, tagLinks(node.tags.slice(0, SHOWN_TAGS)), node.tags.length > SHOWN_TAGS && h('span.dim', {}, `+${node.tags.length - SHOWN_TAGS}`)),
  h('div.newest', {}, newestReading(node)));

/** @param {string[]} tags */
function toolbar(tags) {
  const tag = queried('tag');
  const narrowBy = (/** @type {string} */ name) => ({
    name,
    value: queried(name),
    oninput: (/** @type {Event} */ event) => setQuery({ [name]: /** @type {HTMLInputElement} */ (event.target).value, page: '' }),
  });
  const listed = !tag || tags.includes(tag) ? tags : [...tags, tag];
  return h('div.row', { role: 'search' },
    h('input.search', { type: 'search', 'aria-label': 'Find a node', placeholder: 'Name, id or address', autocomplete: 'off', ...narrowBy('q') }),
    listed.length > 0 && h('select.tag-choice', { 'aria-label': 'Tag', ...narrowBy('tag') },
      h('option', { value: '' }, 'Any tag'), listed.map((one) => h('option', { key: one, value: one }, plain(`@${one}`)))),
    h('div.segments', {}, FILTERS.map(({ show, label }) => h('a', { href: linkWith({ show, page: '' }), 'aria-current': show === queried('show') && 'true' }, label))));
}

/** @param {Node[]} found */
function listHead(found) {
  const ticked = tickedNodes().length;
  const online = state.connection === 'live' && `${found.filter((node) => node.connected).length.toLocaleString('en')} online`;
  const run = (/** @type {string} */ whom, /** @type {string} */ label, primary = false) =>
    h('a.button.small', { href: linkWith({ run: whom, page: '' }), class: primary && 'primary' }, label);
  return h('div.list-head', {},
    tickBox('Tick all that are found', found, ticked && found.filter(isTicked).length),
    h('span.dim.grow', { role: 'status' }, [counted(found.length, 'node'), ticked > 0 ? `${ticked.toLocaleString('en')} ticked` : online].filter(Boolean).join(' · ')),
    ticked > 0 && [h('button.small', { onclick: () => ticks().clear() }, 'Untick'), run('ticked', 'Run a command', true)],
    ticked === 0 && queried('tag') && run('tag', 'Run on this tag'),
    ticked === 0 && !queried('tag') && fanOuts().latest && run('ticked', 'Last results'));
}

export function nodesView() {
  const nodes = state.house.sorted;
  const tag = queried('tag');
  if (queried('run') === 'tag') return manyView(['Run on ', foreign(`@${tag}`)], nodes.filter((node) => node.tags.includes(tag)));
  if (queried('run')) return manyView('Run on the ticked nodes', tickedNodes());

  const head = pageHead('Nodes', h('a.button.primary', { href: linkWith({ add: 'pi' }) }, 'Add a node'));
  if (nodes.length === 0) return [head, h('div.card', {}, empty('No node is paired yet', 'Add a Pi, a phone or a microcontroller, and it shows up here.'))];

  const { texts, tags } = indexOf(nodes);
  const words = folded(queried('q')).split(/\s+/).filter(Boolean);
  const { keeps } = FILTERS.find(({ show }) => show === queried('show')) ?? FILTERS[0];
  const found = nodes.filter((node, i) => words.every((word) => texts[i].includes(word)) && (!tag || node.tags.includes(tag)) && keeps(node));
  const { shown, pager } = paged(found, PAGE);
  return [
    head,
    toolbar(tags),
    h('section.card.node-list.paged', {},
      listHead(found),
      found.length > 0 ? h('ul.rows', {}, shown.map(row)) : empty('No node matches', h('a', { href: linkTo('nodes') }, 'Show all nodes')),
      pager),
  ];
}
