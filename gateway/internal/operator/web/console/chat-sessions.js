// The list of sessions, and what a session's key says about it.

import { follow } from './live.js';
import { fitted, problem, timeAgo } from './parts.js';
import { h } from './render.js';
import { linkTo, queried, route, setQuery } from './route.js';
import { gateway, nameOf, state } from './state.js';

/** @typedef {{key: string, sessionId?: string, displayName?: string, label?: string, updatedAt?: number}} Session */

const PREFIX = 'agent:main:';
const PAGE = 30;

/** @param {string} key Loses its prefix, unless it would then name another session. */
export function shortKey(key) {
  const rest = key.slice(PREFIX.length);
  return key.startsWith(PREFIX) && !/^(agent:|archived:|global$|unknown$)/.test(rest) ? rest : key;
}

export const currentKey = () => shortKey((queried('session') || route.item).trim() || 'main');

/** @param {string} key */
export const linkToSession = (key) => linkTo('chat', '', { session: key, list: queried('list'), sessions: queried('sessions') });

/**
 * Returns what to call a session, and who can read it.
 * @param {Session} session
 * @returns {{name: string, kind: 'main' | 'shared' | 'private' | 'rule' | 'archive'}}
 */
export function describe({ key, label, displayName }) {
  if (key.startsWith('archived:')) return { name: displayName ? describe({ key: displayName }).name : 'An archived session', kind: 'archive' };
  const short = shortKey(key);
  const [, owner, id] = short.match(/^(?:agent:[^:]+:)?(node|rule)-(.*)/s) ?? [];
  if (owner === 'rule') return { name: id, kind: 'rule' };
  if (!owner) return { name: label || displayName || short, kind: short === 'main' ? 'main' : 'shared' };
  const node = state.house.nodes.get(id);
  return { name: node ? nameOf(node) : id, kind: 'private' };
}

/** @param {string} kind */
export const kindBadge = (kind) => kind !== 'shared' && h('span.badge', { class: kind === 'main' && 'warn' }, kind === 'main' ? 'all nodes' : kind);

/** @type {Session[] | undefined} Stays on screen while a longer list loads. */
let lastList;

/** Returns the sessions that the URL asks for, newest first. */
export function listedSessions() {
  const archived = queried('list') === 'archived';
  const limit = Math.max(PAGE, Math.trunc(Number(queried('sessions'))) || 0);
  /** @type {{value: Session[] | undefined, problem: string}} */
  const list = follow(`sessions ${archived} ${limit}`, (set, signal) =>
    gateway.call('sessions.watch', { archived, limit: limit + 1 }, (result) => set(result.sessions), signal));
  lastList = list.value ?? (limit > PAGE ? lastList : undefined);
  return { archived, limit, sessions: lastList?.slice(0, limit) ?? [], more: (lastList?.length ?? 0) > limit || (!list.value && limit > PAGE), problem: list.problem };
}

/** @param {ReturnType<typeof listedSessions>} list */
export function sessionList({ archived, limit, sessions, more, problem: trouble }) {
  const current = currentKey();
  const find = (/** @type {string} */ key) => sessions.find((session) => shortKey(session.key) === key) ?? { key };
  const first = archived ? [] : [find('main')];
  const unlisted = current !== 'main' && !find(current).sessionId && current.startsWith('archived:') === archived ? [{ key: current }] : [];
  const tab = (/** @type {string} */ label, /** @type {string} */ list) =>
    h('a', { href: linkTo('chat', '', { session: current, list }), 'aria-current': (list === 'archived') === archived && 'true' }, label);
  return h('section.card.sessions', { 'aria-label': 'Sessions' },
    h('div.segments', {}, tab('Sessions', ''), tab('Archived', 'archived')),
    problem(trouble),
    h('ul', {},
      [...first, ...unlisted, ...sessions.filter((session) => !first.includes(session))].map((session) => row(session, current)),
      archived && sessions.length === 0 && h('li.dim', {}, 'A session that is reset or deleted is kept here.'),
      more && h('li', {}, h('button.small', { onclick: () => setQuery({ sessions: String(limit + PAGE) }) }, 'Older sessions'))));
}

/**
 * @param {Session} session
 * @param {string} current
 */
function row(session, current) {
  const key = shortKey(session.key);
  const { name, kind } = describe(session);
  return h('li', { key }, h('a', { href: linkToSession(key), 'aria-current': key === current && 'true' },
    h('span.line', {}, fitted(name)),
    h('span.line.dim', {}, session.updatedAt && timeAgo(session.updatedAt), kindBadge(kind))));
}
