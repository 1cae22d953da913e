// A node's readings: a card for each, with charts of its numbers or a list of its values.

import { chart } from './chart.js';
import { historyOf, RANGES } from './history.js';
import { paged } from './pages.js';
import { code, empty, fitted, foreign, problem, timeAgo, timeOfDay } from './parts.js';
import { h } from './render.js';
import { linkWith, queried } from './route.js';
import { state } from './state.js';
import { counted, wordsFor } from './text.js';

/**
 * @typedef {import('./history.js').Interval} Interval
 * @typedef {import('./history.js').Range} Range
 * @typedef {import('./types.js').Latest} Latest
 * @typedef {import('./types.js').Node} Node
 */

/** Each card makes calls of its own, and a socket may have 64 at once. */
const PAGE = 12;
const CHARTS_IN_BRIEF = 3;
const [VALUES_IN_BRIEF, VALUES_ALONE] = [6, 100];

/** @param {Interval[]} intervals */
const fieldsIn = (intervals) => [...new Set(intervals.flatMap(({ points }) => [...points.keys()]))].sort();

/**
 * @param {import('./history.js').Value[]} values
 * @param {number} count Of all in the range.
 */
const valueList = (values, count) => values.length > 0 && [
  h('ul.rows', {}, values.toReversed().map(({ atMs, value }) =>
    h('li.value', { key: atMs }, h('span.dim', {}, timeOfDay(atMs)), h('span.clamped', {}, foreign(wordsFor(value)))))),
  count > values.length && h('p.dim', {}, `The newest ${values.length} of ${count.toLocaleString('en')}`),
];

/**
 * @param {Node} node
 * @param {Latest} latest
 * @param {Range} range
 * @param {boolean} alone Whether it has the page to itself, and shows all that it has.
 */
function readingCard(node, latest, range, alone) {
  const inBrief = (/** @type {Interval[]} */ intervals) => (intervals.some(({ points }) => points.size > 0) ? 0 : VALUES_IN_BRIEF);
  const { value: history, problem: trouble } = historyOf(node, latest, range, alone ? () => VALUES_ALONE : inBrief, alone ? 'alone' : 'in brief');
  // Whole minutes keep the charts still between readings. The gateway's clock may be ahead of this one.
  const endMs = Math.ceil(Math.max(Date.now(), latest.atMs) / 60_000) * 60_000;
  const intervals = history?.intervals.filter(({ atMs }) => atMs >= endMs - range.spanMs) ?? [];
  const values = history?.values.filter(({ atMs }) => atMs >= (intervals[0]?.atMs ?? Infinity)) ?? [];
  const fields = fieldsIn(intervals);
  const charted = alone ? fields : fields.slice(0, CHARTS_IN_BRIEF);
  const href = linkWith({ reading: latest.name });

  return h('article.card.history', { key: latest.name },
    h('div', {},
      h('div.line', {},
        h('h3.line', {}, alone ? fitted(latest.name) : h('a.node', { href }, fitted(latest.name))),
        latest.value !== null && h('span.dim.aside', {}, timeAgo(latest.atMs))),
      h('p.figure', {}, latest.value === null ? timeAgo(latest.atMs) : foreign(wordsFor(latest.value)))),
    problem(trouble),
    !history && !trouble && h('p.dim.no-chart', {}, 'Loading…'),
    history && intervals.length === 0 && h('p.dim.no-chart', {}, `Nothing was reported in the last ${range.name}.`),
    charted.map((field) => chart(latest.name, field, intervals.flatMap(({ points }) => points.get(field) ?? []), range, endMs)),
    fields.length > charted.length && h('a.dim', { href }, `and ${counted(fields.length - charted.length, 'more number')}`),
    valueList(values, intervals.reduce((sum, { count }) => sum + count, 0)));
}

/** @param {Node} node */
export function readingsView(node) {
  const all = state.house.readings.get(node.nodeId) ?? [];
  if (all.length === 0) {
    return h('div.card', {}, empty('Nothing has been reported', 'On the node, run ', code('nodegate emit temperature 21.5'), '.'));
  }
  const range = RANGES.find(({ name }) => name === queried('range')) ?? RANGES[1];
  const alone = all.find(({ name }) => name === queried('reading'));
  const { shown, pager } = paged(alone ? [alone] : all, PAGE);
  return h('section.stack.paged', {},
    h('div.card-head', {},
      alone ? h('a', { href: linkWith({ reading: '' }) }, '← All readings') : h('h2', {}, 'Readings'),
      h('div.segments', {}, RANGES.map(({ name, label }) => h('a', { href: linkWith({ range: name }), 'aria-current': name === range.name && 'true' }, label)))),
    h('div.histories', {}, shown.map((latest) => readingCard(node, latest, range, Boolean(alone)))),
    pager);
}
