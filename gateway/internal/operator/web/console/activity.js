// What has happened: charts of the last hour, and the audit trail.

import { eventList } from './events.js';
import { load, remember } from './live.js';
import { card, nodeLink, pageHead, plain, problem } from './parts.js';
import { h } from './render.js';
import { queried, route, setQuery } from './route.js';
import { gateway, nameOf, oncePerNode, state } from './state.js';

/** @typedef {{ts: number, connections: number, invokes: number}} Minute */

const CHART_AGE_MS = 5000;
const MAX_SUGGESTIONS = 8;

/** The choices of kinds. In the URL, each kind is a "kind" of its own. */
const CHOICES = Object.entries({
  'Everything but readings': '',
  Invokes: 'invoked exec.started exec.finished exec.denied',
  Connections: 'connected disconnected',
  'Pairings and changes': 'requested approved rejected added changed revoked',
  'Refusals and warnings': 'refused warning exec.denied turn-failed',
  Rules: 'fired',
  Readings: 'node-event',
});

export function activityView() {
  const node = queried('node');
  const kinds = route.query.getAll('kind');
  return [
    pageHead('Activity'),
    charts(),
    h('section.card', {}, h('div.event-filters', {}, nodeFilter(node), kindFilter(kinds.join(' '))), eventList({ node, kinds })),
  ];
}

function charts() {
  const hour = load('activity', Math.floor(Date.now() / CHART_AGE_MS), () => gateway.call('events.activity'));
  /** @type {Minute[] | undefined} */
  const minutes = hour.value?.minutes;
  return [problem(hour.problem), h('div.columns', {}, chart('Connections', 'connections', minutes), chart('Invokes', 'invokes', minutes))];
}

/**
 * @param {string} title
 * @param {'connections' | 'invokes'} what
 * @param {Minute[]} [minutes]
 */
function chart(title, what, minutes = []) {
  const HEIGHT = 100;
  const counts = minutes.map((minute) => minute[what]);
  const peak = Math.max(0, ...counts);
  const total = counts.reduce((sum, count) => sum + count, 0);
  const summary = total > 0 ? `${total.toLocaleString('en')} in all, at most ${peak.toLocaleString('en')} a minute` : minutes.length > 0 && 'none';
  const bar = (/** @type {Minute} */ minute, /** @type {number} */ i) => {
    const height = Math.max(4, HEIGHT * minute[what] / peak);
    const time = new Date(minute.ts).toLocaleTimeString(undefined, { timeStyle: 'short' });
    return minute[what] > 0 && h('rect', { x: i, y: HEIGHT - height, width: 0.8, height }, h('title', {}, `${time}: ${minute[what]}`));
  };
  return card(title, h('span.dim', {}, summary), h('div', {},
    h('svg.hour', { viewBox: `0 0 60 ${HEIGHT}`, preserveAspectRatio: 'none', 'aria-hidden': 'true' }, minutes.map(bar)),
    h('div.line.dim', {}, 'an hour ago', h('span.aside', {}, 'now'))));
}

/** @param {string} chosen */
function kindFilter(chosen) {
  const choices = CHOICES.some(([, kinds]) => kinds === chosen) ? CHOICES : [...CHOICES, [plain(chosen), chosen]];
  const onchange = (/** @type {Event} */ event) => setQuery({ kind: /** @type {HTMLSelectElement} */ (event.target).value.split(' ') });
  return h('select', { 'aria-label': 'Kind', value: chosen, onchange }, choices.map(([label, value]) => h('option', { value }, label)));
}

const searchTextOf = oncePerNode((node) => `${nameOf(node)}\n${node.nodeId}`.toLowerCase());

/** @param {string} chosen A node's id. */
function nodeFilter(chosen) {
  const search = remember('activity search', () => ({ text: '' }));
  const text = search.text.trim().toLowerCase();
  const matches = text ? state.house.sorted.filter((node) => searchTextOf(node).includes(text)) : [];
  const choose = (/** @type {string} */ node) => (/** @type {Event} */ event) => {
    event.preventDefault();
    /** @type {HTMLElement} */ (event.target).closest('form')?.querySelector('input')?.focus();
    search.text = '';
    setQuery({ node });
  };
  const oninput = (/** @type {Event} */ event) => { search.text = /** @type {HTMLInputElement} */ (event.target).value; };
  // A node that is not paired has events too, under its exact id.
  const best = text && (state.house.idNamed(text) ?? matches[0]?.nodeId ?? search.text.trim());
  return h('form.row', { onsubmit: choose(best) },
    h('input', { type: 'search', placeholder: 'Filter by node', 'aria-label': 'Filter by node', value: search.text, oninput }),
    chosen && !text && [h('span.line', {}, 'Only', nodeLink(chosen)), h('button.small', { type: 'button', onclick: choose('') }, 'All nodes')],
    matches.slice(0, MAX_SUGGESTIONS).map((node) => h('button.small.suggestion', { key: node.nodeId, type: 'button', onclick: choose(node.nodeId) }, plain(nameOf(node)))),
    text && matches.length === 0 && h('span.dim', {}, 'No paired node matches. Enter looks for a revoked one of that name, or for that exact id.'));
}
