// Running one command on many nodes, and the table of their results.

import { remember } from './live.js';
import { paged } from './pages.js';
import { card, empty, fitted, nodeLink, pageHead } from './parts.js';
import { h } from './render.js';
import { failureOf, resultOf, resultView, verdictBadge } from './result.js';
import { linkWith, queried } from './route.js';
import { Call, commandForm } from './run.js';
import { nameOf, queryFor, state } from './state.js';
import { counted } from './text.js';

/**
 * @typedef {import('./result.js').Result} Result
 * @typedef {import('./types.js').Node} Node
 * @typedef {{nodeId: string, name: string, result?: Result}} Row It outlasts its node.
 * @typedef {{call: Call, rows: Row[]}} FanOut
 */

const PAGE = 50;
const NAMED_NODES = 12;
/** All results together keep about this many characters, and each at least the minimum. */
const MAX_CHARACTERS = 5_000_000;
const [MIN_OF_A_NODE, MAX_OF_A_NODE] = [2000, 20_000];

/** @returns {{latest?: FanOut}} */
export const fanOuts = () => remember('fan-outs', () => ({}));

/**
 * Sends the ids that the user has seen, and not a tag, which may have other members by now.
 * @param {Node[]} nodes
 * @param {string} command
 * @param {unknown} params
 */
async function runOnEach(nodes, command, params) {
  if (fanOuts().latest?.call.running) throw new Error('The command below is still running. Wait for it, or stop it.');
  /** @type {Map<string, Row>} */
  const rows = new Map(nodes.map((node) => [node.nodeId, { nodeId: node.nodeId, name: nameOf(node) }]));
  const call = new Call(command, params);
  const limit = Math.min(Math.max(Math.floor(MAX_CHARACTERS / nodes.length), MIN_OF_A_NODE), MAX_OF_A_NODE);
  fanOuts().latest = { call, rows: [...rows.values()] };
  const failure = await call.send('nodes.each', { nodes: nodes.map(queryFor) }, ({ nodeId, ok, payload, error }) => {
    const row = rows.get(nodeId);
    if (row) row.result = ok ? resultOf(command, payload, limit) : failureOf(error);
  });
  for (const row of rows.values()) row.result ??= failure;
}

/** @param {Row} row */
const resultRow = ({ nodeId, name, result }) => h('tr', { key: nodeId },
  h('th', { scope: 'row' }, state.house.nodes.has(nodeId) ? nodeLink(nodeId) : fitted(name)),
  h('td', {}, verdictBadge(result)),
  h('td', {}, result && h('div.stack', {}, resultView(result))));

/** @param {FanOut} fanOut */
function results({ call, rows }) {
  const ended = rows.filter((row) => row.result);
  const failed = ended.filter((row) => row.result?.tone !== 'good');
  const onlyFailed = queried('results') === 'failed';
  const { shown, pager } = paged(onlyFailed ? failed : rows, PAGE);
  const count = (/** @type {number} */ number, /** @type {string} */ word, tone = '') => number > 0 && h('span.badge', { class: tone }, `${number.toLocaleString('en')} ${word}`);
  const choice = (/** @type {string} */ label, /** @type {boolean} */ only) =>
    h('a', { href: linkWith({ results: only ? 'failed' : '', page: '' }), 'aria-current': only === onlyFailed && 'true' }, label);
  return h('section.card.run.paged', { key: call.id },
    call.heading([count(ended.length - failed.length, 'done', 'good'), count(failed.length, 'unsuccessful', 'bad'), count(rows.length - ended.length, 'to go')]),
    h('div', {}, h('div.segments', {}, choice('All', false), choice('Unsuccessful', true))),
    h('table.results', {},
      h('thead', {}, h('tr', {}, ['Node', 'Outcome', 'Answer'].map((title) => h('th', { scope: 'col' }, title)))),
      h('tbody', {}, shown.map(resultRow))),
    pager);
}

/** @param {Node[]} nodes */
function form(nodes) {
  const name = queried('command');
  const names = new Set();
  for (const node of nodes) for (const one of node.invokable) names.add(one);
  const able = nodes.filter((node) => node.invokable.includes(name));
  const offline = state.connection === 'live' ? able.filter((node) => !node.connected).length : 0;
  const listed = name ? able : nodes;
  return card('Run a command', '',
    h('div.row.chosen', {},
      listed.slice(0, NAMED_NODES).map((node) => h('span.badge', { key: node.nodeId }, nodeLink(node.nodeId))),
      listed.length > NAMED_NODES && h('span.dim', {}, `and ${(listed.length - NAMED_NODES).toLocaleString('en')} more`)),
    commandForm({
      key: 'many',
      names: [...names].sort(),
      node: able[0],
      label: `Run on ${counted(able.length, 'node')}`,
      caution: [
        name && able.length < nodes.length && `Left out: ${counted(nodes.length - able.length, 'node')} that cannot run this command.`,
        offline > 0 && `It will fail on ${counted(offline, 'offline node')}.`,
      ].filter(Boolean).join(' '),
      run: (command, params) => runOnEach(able, command, params),
    }));
}

/**
 * @param {import('./render.js').Child} title
 * @param {Node[]} nodes
 */
export function manyView(title, nodes) {
  const { latest } = fanOuts();
  return [
    pageHead(title, h('a.button', { href: linkWith({ run: '', results: '', page: '' }) }, 'Back')),
    nodes.length > 0 ? form(nodes) : !latest && h('div.card', {}, empty('No node is chosen', 'Tick some in the list, or choose a tag there.')),
    latest && results(latest),
  ];
}
