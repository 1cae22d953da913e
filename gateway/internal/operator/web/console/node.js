// A node's page, whose tabs are in the URL.

import { eventList } from './events.js';
import { action, load, remember } from './live.js';
import { grantsView, lastChange, settingsView } from './manage.js';
import { card, code, empty, facts, fitted, foreign, nodeLink, pageHead, presenceDot, presenceWords, problem, tagLinks, whileBusy } from './parts.js';
import { readingsView } from './readings.js';
import { h } from './render.js';
import { linkTo, linkWith, queried } from './route.js';
import { commandsView, runsView } from './run.js';
import { gateway, nameOf, queryFor, state } from './state.js';
import { clockTime, numberOf } from './text.js';

/** @typedef {import('./types.js').Node} Node */

/** @type {{tab: string, label: string, show: (node: Node) => import('./render.js').Child}[]} */
const TABS = [
  { tab: '', label: 'State', show: (node) => [readingsView(node), details(node)] },
  { tab: 'commands', label: 'Commands', show: commandsView },
  { tab: 'grants', label: 'Grants', show: grantsView },
  { tab: 'history', label: 'History', show: (node) => card('What has happened', '', eventList({ node: node.nodeId })) },
  { tab: 'settings', label: 'Settings', show: settingsView },
];

/** @param {Node} node */
const describe = (node) => gateway.call('nodes.describe', { node: queryFor(node) });

/** @param {Node} node Its round trip changes all the time, so it is fetched only when it is asked for. */
function roundTrip(node) {
  const last = remember(`round trip ${node.nodeId}`, () => ({ words: '' }));
  const asking = action(`round trip ${node.nodeId}`);
  const onclick = asking.handler(async () => {
    const ms = numberOf((await describe(node)).roundTripMs);
    last.words = ms ? `${ms.toFixed(1)} ms` : 'not measured yet';
  });
  return h('div.row', {}, last.words, h('button.small', { onclick, ...whileBusy(asking) }, last.words ? 'Update' : 'Show'), problem(asking.problem));
}

/** @param {Node} node */
function details(node) {
  const tailnet = node.transport?.includes('tailnet') ? load(`described ${node.nodeId}`, node, () => describe(node)).value?.tailnet : undefined;
  const online = state.connection === 'live' && node.connected;
  return h('div.columns', {},
    card('Verified by the gateway', '', facts(
      ['Id', node.nodeId], ['Address', node.remoteIp], ['Transport', node.transport], ['Machine', tailnet?.machine], ['User', tailnet?.user],
      ['Paired', clockTime(node.createdAtMs)], ['Online since', online && clockTime(node.connectedAtMs ?? 0)], ['Round trip', online && roundTrip(node)])),
    card('Claimed by the node', '', facts(
      ['Name', (node.alias ? node.claimedName : node.displayName) || 'none'],
      ['Platform', node.platform], ['Model', node.modelIdentifier], ['Version', node.version])));
}

/** @param {string} asked What the URL has in place of a paired node's id. */
function notPaired(asked) {
  const named = state.house.idNamed(asked) ?? asked;
  if (state.house.nodes.has(named)) return empty('No node has this id', 'One has it as its name: ', nodeLink(named), '.');
  return empty('This node is not paired', 'No node has the id ', code(asked), '. If one had, it has been revoked or replaced. ',
    h('a', { href: linkTo('activity', '', { node: named }) }, 'See its history'), '.');
}

/** @param {string} nodeId */
export function nodeView(nodeId) {
  const node = state.house.nodes.get(nodeId);
  const warnings = lastChange(nodeId).warnings.map((warning) => h('p.caution', { role: 'alert' }, foreign(warning)));
  if (!node) {
    return [
      pageHead('Node', h('a.button', { href: linkTo('nodes') }, 'All nodes')),
      warnings,
      h('div.card', { role: 'alert' }, notPaired(nodeId)),
      runsView(nodeId),
    ];
  }
  const current = TABS.find(({ tab }) => tab === queried('tab')) ?? TABS[0];
  return [
    h('div.node-head', {},
      pageHead(fitted(nameOf(node))),
      h('div.row', {}, h('span.line.dim', {}, presenceDot(node), presenceWords(node)), tagLinks(node.tags))),
    h('nav.tabs', { 'aria-label': 'This node' }, TABS.map(({ tab, label }) => h('a', { href: linkWith({ tab }), 'aria-current': tab === current.tab && 'true' }, label))),
    warnings,
    h('div.stack.tab', { key: current.tab }, current.show(node)),
  ];
}
