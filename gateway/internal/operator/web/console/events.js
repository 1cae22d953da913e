// A live list of the audit trail, newest first.

import { action, follow, remember } from './live.js';
import { empty, foreign, nodeLink, plain, problem, timeOfDay, whileBusy } from './parts.js';
import { h } from './render.js';
import { changed, gateway, nameOf, queryFor, state } from './state.js';
import { wordsFor } from './text.js';

/**
 * @typedef {import('./render.js').Child} Child
 * @typedef {{ts: number, kind: string, nodeId?: string, reason?: string, message: string, exitCode?: number, event?: string, payload?: unknown}} AuditEvent
 * @typedef {{events: AuditEvent[], more?: boolean}} Events An api.Events, oldest first.
 */

const PAGE = 50;
/** A flood of events is rendered this often at most. */
const GATHER_MS = 200;
const MAX_PAYLOAD = 300;

/** @type {Record<string, string>} */
const LABELS = {
  invoked: 'invoke', fired: 'rule', 'node-event': 'reading', 'turn-failed': 'chat failed',
  'exec.started': 'program', 'exec.finished': 'program', 'exec.denied': 'refused',
};
const TROUBLE = ['refused', 'rejected', 'revoked', 'turn-failed', 'exec.denied'];

/** The events of one filter. */
class Trail {
  /** @type {AuditEvent[]} Those on screen, newest first. */
  shown = [];
  more = false;
  /** @type {AuditEvent[]} The newest of those that wait while the user reads. */
  held = [];
  heldCount = 0;
  /** Set if shown and held may have a gap between them. */
  gap = false;
  room = PAGE;
  /** @type {HTMLElement | undefined} */
  element;
  /** How far the page was scrolled when the user last asked for the newest. */
  releasedAt = 0;

  /** Reports whether the user has scrolled past the first row, or has a selection or the focus in the list. */
  get isBeingRead() {
    const list = this.element;
    if (!list?.isConnected) return false;
    const selection = getSelection();
    const selected = selection && !selection.isCollapsed && selection.containsNode(list, true);
    const scrolled = Math.abs(scrollY - this.releasedAt) > 4 && scrollY > 4 && list.getBoundingClientRect().top < innerHeight;
    return Boolean(selected) || scrolled || list.querySelector(':focus-visible') !== null;
  }

  /** @param {Events} past What a new stream begins with. */
  begin({ events, more = false }) {
    const last = this.shown[0];
    const at = last ? events.findLastIndex((event) => event.ts === last.ts && event.message === last.message) : -1;
    this.held = events.slice(at + 1).reverse();
    this.heldCount = this.held.length;
    this.gap = at < 0 && events.length > 0;
    if (this.gap) this.more = more;
    if (this.shown.length === 0) this.release();
  }

  /** @param {AuditEvent} event */
  add(event) {
    this.held.unshift(event);
    this.heldCount++;
    if (this.held.length <= this.room) return;
    this.held.pop();
    this.gap = this.more = true;
  }

  release() {
    const all = this.gap ? this.held : [...this.held, ...this.shown];
    this.more ||= all.length > this.room;
    Object.assign(this, { shown: all.slice(0, this.room), held: [], heldCount: 0, gap: false });
  }

  /** @param {object} filter */
  async loadOlder(filter) {
    const oldest = this.shown.at(-1);
    if (!oldest) return;
    const known = this.shown.filter((event) => event.ts === oldest.ts).length; // They come again.
    /** @type {Events} */
    const { events, more = false } = await gateway.call('events.list', { ...filter, untilMs: oldest.ts, limit: PAGE + known });
    if (this.shown.at(-1) !== oldest) return;
    const older = events.reverse().filter((event, i) => i >= known || event.ts < oldest.ts);
    Object.assign(this, { shown: [...this.shown, ...older], more, room: this.shown.length + older.length });
  }
}

/**
 * Shows the events of a node's id, or of all, and of some kinds, or of all but readings. It has no card around it.
 * @param {{node?: string, kinds?: string[]}} [filter]
 * @returns {Child}
 */
export function eventList({ node = '', kinds = [] } = {}) {
  const filter = { node: node && queryFor({ nodeId: node }), kinds };
  const key = `events ${JSON.stringify(filter)}`;
  /** @type {{value: Trail | undefined, problem: string}} */
  const watched = follow(key, (set, signal, old) => watch(filter, old ?? new Trail(), set, signal));
  const trail = watched.value;
  if (!trail) return problem(watched.problem) || h('p.dim', {}, 'Loading…');
  if (trail.heldCount > 0 && !trail.isBeingRead) trail.release();

  const older = action(key);
  const onlyReadings = kinds.length === 1 && kinds[0] === 'node-event';
  return h('div.events', { key },
    h('div.events-new', {}, trail.heldCount > 0 && h('button.primary.small', { onclick: () => showNewest(trail) }, `${trail.heldCount.toLocaleString('en')} new`)),
    problem(watched.problem),
    trail.shown.length === 0 && (onlyReadings
      ? empty('Waiting for readings', 'They are listed as they come. Earlier ones are on each node’s page.')
      : empty(node && !state.house.nodes.has(node) ? 'Nothing is recorded under that id' : 'Nothing has happened yet', 'Pairings, connections, refusals and invokes are listed here as they happen.')),
    h('ul.rows', { tabindex: -1, 'aria-label': 'Events', rendered: (/** @type {HTMLElement} */ list) => { trail.element = list; } },
      trail.shown.map((event) => row(event, !node))),
    problem(older.problem),
    trail.more && !onlyReadings && h('button', { ...whileBusy(older), onclick: older.handler(() => trail.loadOlder(filter)) }, 'Show older'));
}

/**
 * @param {object} filter
 * @param {Trail} trail
 * @param {(trail: Trail) => void} set
 * @param {AbortSignal} signal
 */
function watch(filter, trail, set, signal) {
  let begun = false;
  let timer = 0;
  for (const type of ['scrollend', 'selectionchange']) document.addEventListener(type, changed, { signal }); // The reading may be over.
  return gateway.call('events.watch', { ...filter, limit: trail.room }, (/** @type {Events} */ result) => {
    if (begun) {
      for (const event of result.events) trail.add(event);
      timer ||= setTimeout(() => {
        timer = 0;
        changed();
      }, GATHER_MS);
    } else {
      begun = true;
      trail.begin(result);
      set(trail);
    }
  }, signal);
}

/** @param {Trail} trail */
function showNewest(trail) {
  trail.release();
  const list = /** @type {HTMLElement} */ (trail.element);
  if (list.getBoundingClientRect().top < 0) list.scrollIntoView();
  list.focus({ preventScroll: true });
  trail.releasedAt = scrollY;
}

/**
 * Returns the node that has an id, unless it was paired after a time. Until then the id was a stranger's or another node's.
 * @param {string | undefined} nodeId
 * @param {number} ms
 */
export function nodeAt(nodeId, ms) {
  const node = state.house.nodes.get(nodeId ?? '');
  return node && node.createdAtMs <= ms ? node : undefined;
}

/**
 * Returns an event's badge: its word and its colour.
 * @param {AuditEvent} event
 */
function verdictOn({ kind, reason = 'ok', exitCode }) {
  const label = LABELS[kind] ?? kind;
  if (kind === 'invoked' || kind === 'fired') return reason !== 'ok' || exitCode ? [`${label} failed`, 'bad'] : [label, 'good'];
  if (TROUBLE.includes(kind)) return [label, 'bad'];
  return [label, kind === 'warning' ? 'warn' : ''];
}

/** Matches a list, or quoted text with the word before it. */
const QUOTED = /(\[[^\]]*\]|(?:\w+[ =])?"(?:[^"\\]|\\.)*")/;
/** After these words comes something other than a node, or a name as it was then. */
const OF_NO_NODE = ['invoked ', 'refused ', 'renamed ', 'to ', 'client ', 'browser ', 'device ', 'rule ', 'session ', 'id='];

/**
 * Returns an event's sentence, with names where the gateway has quoted the id of its node or of the node that asked.
 * @param {AuditEvent} event
 * @returns {Child}
 */
function sentence({ message, nodeId, ts }) {
  return h('bdi', {}, message.split(QUOTED).map((piece) => {
    const [, before, id] = piece.match(/^(\w+[ =]|)"(.*)"$/) ?? [];
    const node = (id === nodeId || before === 'node ') && !OF_NO_NODE.includes(before) && nodeAt(id, ts);
    return node ? [before, foreign(`"${nameOf(node)}"`)] : plain(piece);
  }));
}

/** @param {AuditEvent} event */
function reading({ event = '', payload = null }) {
  const value = wordsFor(payload);
  return [foreign(event), value && [': ', foreign(value.length > MAX_PAYLOAD ? `${value.slice(0, MAX_PAYLOAD)}…` : value)]];
}

/** @returns {{keys: WeakMap<AuditEvent, number>, last: number}} */
const rowKeys = () => remember('event rows', () => ({ keys: new WeakMap(), last: 0 }));

/**
 * @param {AuditEvent} event
 * @param {boolean} withNode
 */
function row(event, withNode) {
  const known = rowKeys();
  if (!known.keys.has(event)) known.keys.set(event, ++known.last);
  const [label, tone] = verdictOn(event);
  const node = nodeAt(event.nodeId, event.ts);
  return h('li.event', { key: known.keys.get(event), class: `${tone} ${withNode ? 'with-node' : ''}` },
    h('span.dim', {}, timeOfDay(event.ts)),
    h('span', {}, h('span.badge', { class: tone }, label)),
    withNode && h('span.line', {}, node && nodeLink(node.nodeId)),
    h('p', {}, event.kind === 'node-event' ? reading(event) : sentence(event)));
}
