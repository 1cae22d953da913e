// The overview, which answers "is everything all right?".

import { card, code, empty, fitted, foreign, nodeLink, pageHead, presenceDot, presenceWords, timeAgo } from './parts.js';
import { h } from './render.js';
import { linkTo, linkWith } from './route.js';
import { compare, state } from './state.js';
import { counted, wordsFor } from './text.js';

/**
 * @typedef {import('./render.js').Child} Child
 * @typedef {import('./types.js').Node} Node
 * @typedef {import('./types.js').Latest} Latest
 * @typedef {import('./types.js').Rule} Rule
 */

const MAX_ROWS = 6;
const MAX_REPORTING_NODES = 12;
const MAX_READINGS_OF_A_NODE = 4;

/**
 * Returns why a rule needs a look, or "".
 * @param {Rule} rule
 */
export function troubleWith(rule) {
  const { last, conditionError } = rule;
  if (conditionError && conditionError.atMs >= (last?.atMs ?? 0)) return conditionError.error ?? '';
  return last?.status === 'failed' ? last.error ?? 'It failed.' : rule.warnings[0] ?? '';
}

export function overviewView() {
  const { sorted: nodes, pending: { pending }, rules, status } = state.house;
  const offline = nodes.filter((node) => !node.connected);
  const failing = rules.filter(troubleWith);
  const faults = status?.services.filter((service) => !service.ok) ?? [];
  const concerns = [
    offline.length > 0 && `${counted(offline.length, 'node')} offline`,
    pending.length > 0 && `${counted(pending.length, 'request')} waiting`,
    failing.length > 0 && `${counted(failing.length, 'rule')} in trouble`,
    faults.length > 0 && `${counted(faults.length, 'gateway problem')}`,
  ].filter(Boolean);
  const add = h('a.button.primary', { href: linkWith({ add: 'pi' }) }, 'Add a node');

  if (nodes.length === 0 && concerns.length === 0) {
    return [pageHead('Overview', add), h('div.card', {}, empty('No node is paired yet', 'Add a Pi, a phone or a microcontroller, and it shows up here.'))];
  }
  return [
    pageHead('Overview', add),
    verdict(concerns, nodes.length - offline.length, nodes.length),
    concerns.length > 0 && h('div.columns', {},
      shortList('Offline', linkTo('nodes', '', { show: 'offline' }), mostRecentFirst(offline), offlineRow),
      shortList('Waiting for you', linkTo('waiting'), pending, requestRow),
      shortList('Rules in trouble', linkTo('rules'), failing, ruleRow),
      shortList('The gateway', '', faults, (fault) => h('li', { key: fault.name }, h('strong', {}, fault.name), h('p.dim', {}, foreign(fault.detail))))),
    latestReadings(nodes),
  ];
}

/**
 * @param {unknown[]} concerns
 * @param {number} online
 * @param {number} paired
 */
function verdict(concerns, online, paired) {
  if (state.connection !== 'live') {
    return h('section.verdict', {}, h('span.mark', { 'aria-hidden': 'true' }, '?'), h('div', {}, h('h2', {}, 'The state of the house is unknown')));
  }
  const fine = concerns.length === 0;
  return h('section.verdict', { class: fine ? 'good' : 'warn' },
    h('span.mark', { 'aria-hidden': 'true' }, fine ? '✓' : '!'),
    h('div', {},
      h('h2', {}, fine ? 'Everything is all right' : concerns.join(' · ')),
      h('p.dim', {}, `${online.toLocaleString('en')} of ${counted(paired, 'node')} online`)));
}

/** @param {Node[]} offline */
const mostRecentFirst = (offline) => offline.toSorted((a, b) => (b.lastSeenMs ?? 0) - (a.lastSeenMs ?? 0) || compare(a.nodeId, b.nodeId));

/**
 * @template T
 * @param {string} title
 * @param {string} href Where they all are, if there is such a place.
 * @param {T[]} items
 * @param {(item: T) => Child} row
 */
function shortList(title, href, items, row) {
  const more = href && h('a', { href }, items.length > MAX_ROWS ? `All ${items.length.toLocaleString('en')}` : 'Open');
  return items.length > 0 && card(title, more, h('ul.rows', {}, (href ? items.slice(0, MAX_ROWS) : items).map(row)));
}

/** @param {Node} node */
const offlineRow = (node) => h('li.line', { key: node.nodeId }, presenceDot(node), nodeLink(node.nodeId), h('span.dim.aside', {}, presenceWords(node)));

/** @param {import('./types.js').Request} request */
const requestRow = (request) => h('li.line', { key: request.requestId },
  h('a.node', { href: linkTo('waiting') }, fitted(request.deviceId || request.displayName || request.nodeId)),
  h('span.dim.aside', {}, request.kind === 'commands' ? 'new commands' : request.remoteIp));

/** @param {Rule} rule */
const ruleRow = (rule) => h('li', { key: rule.name }, h('a.node', { href: linkTo('rules') }, fitted(rule.name)), h('p.dim.clamped', {}, foreign(troubleWith(rule))));

/** @param {Node[]} nodes */
function latestReadings(nodes) {
  const { readings } = state.house;
  const reporting = nodes.filter((node) => readings.has(node.nodeId));
  if (reporting.length === 0) {
    return card('Latest readings', '', empty('Nothing has been reported', 'On a node, run ', code('nodegate emit temperature 21.5'), '.'));
  }
  return h('section.stack', {},
    h('div.card-head', {}, h('h2', {}, 'Latest readings'),
      reporting.length > MAX_REPORTING_NODES && h('a', { href: linkTo('nodes', '', { show: 'reporting' }) }, `All ${counted(reporting.length, 'node')}`)),
    h('div.tiles', {}, reporting.slice(0, MAX_REPORTING_NODES).map((node) => tile(node, readings.get(node.nodeId) ?? []))));
}

/**
 * @param {Node} node
 * @param {Latest[]} latest
 */
function tile(node, latest) {
  const hidden = latest.length - MAX_READINGS_OF_A_NODE;
  return h('article.card.tile', { key: node.nodeId },
    h('h3.line', {}, presenceDot(node), nodeLink(node.nodeId)),
    latest.slice(0, MAX_READINGS_OF_A_NODE).map(({ name, value, atMs }) => h('div.reading', { key: name },
      h('div.line.dim', {}, fitted(name), value !== null && h('span.aside', {}, timeAgo(atMs))),
      h('p.figure', {}, value === null ? timeAgo(atMs) : foreign(wordsFor(value))))),
    hidden > 0 && h('a.dim', { href: linkTo('nodes', node.nodeId) }, `and ${hidden} more`));
}
