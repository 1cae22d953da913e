// What waits for the operator's yes.

import { action, load, remember } from './live.js';
import { card, code, confirmed, empty, facts, fitted, foreign, nodeLink, pageHead, problem, timeAgo, timeOfDay, whileBusy } from './parts.js';
import { nodePicker, picked } from './picker.js';
import { h } from './render.js';
import { linkTo, linkWith } from './route.js';
import { gateway, nameOf, queryFor, state } from './state.js';
import { REACTION_MS } from './steady.js';
import { ago, counted } from './text.js';
import { isTicked, setTicked } from './ticks.js';

/**
 * @typedef {import('./render.js').Child} Child
 * @typedef {import('./types.js').Request} Request
 * @typedef {import('./types.js').Node} Node
 * @typedef {{text: Child, undo?: {label: string, run: () => Promise<Outcome | undefined>}}} Outcome
 * @typedef {{name: string | undefined, node: string}} Draft The node is the one to replace.
 */

const MAX_KEPT_OUT = 10;

/** @type {Record<string, string>} */
const WISHES = {
  pair: 'wants to pair',
  replace: 'wants to pair',
  adopt: 'brings a token that is unknown here',
  commands: 'offers new commands',
  device: 'wants to use the control plane',
};

/** @param {Request} request */
const titleOf = (request) => request.deviceId || nameOf(request);

/** @param {Request} request */
const pairsNode = (request) => request.kind !== 'commands' && request.kind !== 'device';

/** @param {string[]} names */
const listed = (names) => foreign(names.join(', ') || 'none');

/**
 * Returns all that an answer rests on, which leaves out times and most about the node that it replaces.
 * @param {Request} request
 */
function termsOf(request) {
  const replaces = request.replaces && [request.replaces.nodeId, request.replaces.displayName, request.replaces.connected];
  return JSON.stringify({ ...request, replaces, ts: undefined, expiresAtMs: undefined });
}

/** The last answer is shown outside its card, which may be gone by then. */
const lastAnswer = () => remember('last answer', () => ({ outcome: /** @type {Outcome | undefined} */ (undefined), problem: '', connections: 0, takesFocus: false }));

export function waitingView() {
  const { pending, fingerprint } = state.house.pending;
  return [
    pageHead('Waiting'),
    outcomeLine(),
    // Oldest first, so that a newcomer never slides under the pointer.
    pending.toReversed().map(requestCard),
    pending.length === 0 && h('div.card', {}, empty('Nothing is waiting', 'Run ', code('nodegate node'), ' on a computer, or open the app on a phone, and its request appears here. Or ',
      h('a', { href: linkWith({ add: 'pi' }) }, 'add a node'), ' with an invite.')),
    pending.length > 0 && fingerprint && h('p.dim', {}, 'A node on TLS should show this fingerprint: ', code(fingerprint)),
    keptOut(),
  ];
}

function outcomeLine() {
  const last = lastAnswer();
  const undo = last.outcome?.undo;
  const rendered = (/** @type {HTMLElement} */ element) => {
    if (last.takesFocus) element.focus({ preventScroll: true });
    last.takesFocus = false;
  };
  return h('div.answered', { role: 'status', tabindex: -1, rendered },
    last.connections === state.connections && problem(last.problem),
    last.outcome && h('div.line.done', {}, h('p.grow', {}, last.outcome.text), undo && answerButton('button.small', undo.label, 'undo', undo.run)));
}

/**
 * A button whose result goes to the line at the top.
 * @param {string} description
 * @param {string} label
 * @param {string} key Buttons with the same key exclude each other.
 * @param {() => Promise<Outcome | undefined>} run Gives nothing if the operator has thought better of it.
 * @param {boolean} [disabled]
 */
function answerButton(description, label, key, run, disabled = false) {
  const work = action(`answer ${key}`);
  const onclick = work.handler(async () => {
    try {
      const outcome = await run();
      if (outcome) Object.assign(lastAnswer(), { outcome, problem: '', takesFocus: true });
    } catch (error) {
      Object.assign(lastAnswer(), { outcome: undefined, problem: /** @type {Error} */ (error).message, connections: state.connections });
    }
  });
  return h(description, { onclick, disabled, ...whileBusy(work) }, label);
}

/**
 * Calls the gateway about a request, and names that in an error.
 * @param {string} method
 * @param {Request} request
 * @param {object} [params]
 */
const answer = (method, request, params) => gateway.call(method, { requestId: request.requestId, ...params }).catch((error) => {
  throw new Error(`${titleOf(request)}: ${error.message}`, { cause: error });
});

/**
 * @param {Request} request
 * @param {Draft} draft
 * @returns {Promise<Outcome>}
 */
async function approve(request, draft) {
  const commands = request.commands.filter((command) => isTicked(request, command));
  const replace = draft.node.trim() && request.replaces ? queryFor(request.replaces) : undefined;
  const name = draft.name === request.name ? undefined : draft.name;
  /** @type {{node?: Node}} */
  const { node } = await answer('nodes.approve', request, { commands, name, replace });
  if (!node) return { text: ['Approved the client ', foreign(titleOf(request)), '. Scopes: ', listed(request.scopes ?? []), '.'] };
  return { text: ['Approved ', h('a', { href: linkTo('nodes', node.nodeId) }, foreign(nameOf(node))), '. Commands: ', listed(node.granted), '.'] };
}

/**
 * @param {Request} request
 * @returns {Promise<Outcome>}
 */
async function reject(request) {
  await answer('nodes.reject', request);
  const text = ['Rejected the request of ', foreign(titleOf(request)), '.'];
  if (request.kind === 'device') return { text, undo: { label: 'Trust it after all', run: () => trustAfterAll(request) } };
  if (request.kind === 'commands') return { text, undo: { label: 'Grant them after all', run: () => grantAfterAll(request) } };
  return { text, undo: { label: 'Undo', run: () => liftHold(request.nodeId, request.remoteIp ?? '', titleOf(request)) } };
}

/**
 * @param {string} nodeId
 * @param {string} remoteIp
 * @param {string} name
 */
async function liftHold(nodeId, remoteIp, name) {
  await gateway.call('nodes.unblock', { node: nodeId, remoteIp });
  return { text: [foreign(name), ' may ask again. If its request does not come back, connect it again.'] };
}

/** @param {Request} request */
async function trustAfterAll(request) {
  const client = foreign(titleOf(request));
  if (!await confirmed('Trust', 'The client ', client, ' can then do what its tokens allow, which is now: ', listed(request.scopes ?? []), '.')) return undefined;
  await gateway.call('devices.trust', { deviceId: request.deviceId });
  return { text: ['Approved the client ', client, '.'] };
}

/** @param {Request} request */
async function grantAfterAll(request) {
  const marked = request.commands.map((command) => (request.dangerous.includes(command) ? `${command} (dangerous)` : command));
  if (!await confirmed('Grant', 'The node ', foreign(titleOf(request)), ' is granted ', listed(marked), '.')) return undefined;
  await gateway.call('nodes.grant', { node: queryFor(request), commands: request.commands, literal: true });
  return { text: ['Granted ', foreign(titleOf(request)), ' ', listed(request.commands), '.'] };
}

/**
 * Returns the request as it would be approved, which only the gateway can say once a node is chosen for it to replace.
 * @param {Request} asked
 * @param {Draft} draft
 * @returns {{request: Request, ready: boolean, why?: string}}
 */
function withReplacement(asked, draft) {
  if (!draft.node.trim()) return { request: asked, ready: true };
  const old = picked(state.house.sorted, draft.node);
  if (!old) return { request: asked, ready: false, why: 'No paired node has that name or id.' };
  const version = JSON.stringify([termsOf(asked), old]);
  const preview = load(`preview ${asked.requestId} ${old.nodeId}`, version,
    () => gateway.call('nodes.preview', { requestId: asked.requestId, replace: queryFor(old) }));
  return { request: preview.value ?? asked, ready: Boolean(preview.value) && !preview.busy && !preview.problem, why: preview.problem };
}

/** @param {Request} asked */
function requestCard(asked) {
  const draft = remember(`request ${asked.requestId}`, () => /** @type {Draft} */ ({ name: undefined, node: '' }));
  if (asked.replaces) draft.node = '';
  const { request, ready, why } = withReplacement(asked, draft);
  const { requestId, scopes } = request;

  // The buttons come a moment after what they answer, so that a click that was already under way cannot answer what nobody has read.
  const read = load(`read ${termsOf(request)}`, 0, () => new Promise((resolve) => { setTimeout(resolve, REACTION_MS, true); })).value;
  return h('article.card.request', { key: requestId },
    h('div.row', {}, h('h2.line', {}, request.kind === 'commands' ? nodeLink(request.nodeId) : fitted(titleOf(request))),
      h('span.wish', {}, WISHES[request.kind]), code(requestId)),
    evidence(request),
    pairsNode(request) && h('div.columns', {},
      nameField(request, draft),
      !asked.replaces && state.house.nodes.size > 0 && h('div.field', {},
        nodePicker(`replace-${requestId}`, 'Takes the place of a paired node (optional)', draft, state.house.sorted), why && h('p.dim', {}, foreign(why)))),
    cautions(request),
    !request.deviceId && scopes && h('p', {}, 'Scopes that carry over: ', h('strong', {}, listed(scopes))),
    commandChoice(request),
    h('div.row.answers.steady', {}, Boolean(read) && [
      answerButton('button.primary', 'Approve', requestId, () => approve(request, draft), !ready || Boolean(request.conflict)),
      answerButton('button', 'Reject', requestId, () => reject(asked)),
    ]));
}

/** @param {Request} request */
function evidence(request) {
  const { tailnet, deviceId } = request;
  return h('div.columns', {},
    h('section.verified', {}, h('h3', {}, 'Verified'), facts(
      ['Address', request.remoteIp], ['Transport', request.transport], ['Machine', tailnet?.machine], ['User', tailnet?.user],
      ['Token scopes', deviceId && request.scopes?.join(', ')], ['Asked', timeOfDay(request.ts)])),
    !deviceId && h('section.claimed', {}, h('h3', {}, 'Claimed by the node'), facts(
      ['Id', request.nodeId], ['Platform', request.platform], ['Model', request.modelIdentifier], ['Version', request.version])));
}

/**
 * @param {Request} request
 * @param {Draft} draft
 */
function nameField(request, draft) {
  const oninput = (/** @type {Event} */ event) => { draft.name = /** @type {HTMLInputElement} */ (event.target).value; };
  return h('label.field', {}, h('span.dim', {}, 'Name after approval'),
    h('input', { name: 'name', value: draft.name ?? request.name ?? '', placeholder: request.name, autocomplete: 'off', oninput }));
}

/** @param {Request} request */
function cautions({ replaces, contested, notes }) {
  return [
    replaces && h('p.problem', {}, 'This replaces the paired node ', foreign(nameOf(replaces)),
      replaces.connected ? ', which is online now' : `, last seen ${replaces.lastSeenMs ? ago(replaces.lastSeenMs) : 'never'}`,
      '. Its token dies on approval, and its tags and private session carry over.'),
    contested && h('p.problem', {}, 'Another request names the same node id. One of them may be an impostor.'),
    notes?.map((note) => h('p.caution', {}, foreign(note))),
  ];
}

/** @param {Request} request */
function commandChoice(request) {
  const { commands } = request;
  const byNameOnly = request.withheld.filter((command) => request.byNameOnly?.includes(command));
  const withheld = request.withheld.filter((command) => !byNameOnly.includes(command));
  const tick = (/** @type {string} */ command) => {
    const onchange = (/** @type {Event} */ event) => setTicked(request, command, /** @type {HTMLInputElement} */ (event.target).checked);
    return h('label', { key: command }, h('input', { type: 'checkbox', value: command, checked: isTicked(request, command), onchange }),
      h('span.command-name', {}, foreign(command)), request.dangerous.includes(command) && h('span.badge.bad', {}, 'dangerous'));
  };
  return [
    commands.length > 0 && h('fieldset', {}, h('legend', {}, h('h3', {}, 'Commands to grant')), h('div.checks.steady', {}, commands.map(tick))),
    withheld.length > 0 && h('p.dim', {}, 'Declared, but not granted by this approval: ', listed(withheld), '.'),
    byNameOnly.length > 0 && h('p.dim', {}, 'Only a grant by name gives ', listed(byNameOnly), '. You can make that on the page of ', foreign(titleOf(request)), ' once it is paired.'),
  ];
}

/** Lists those whose request the operator may be looking for in vain. */
function keptOut() {
  const { blocks, pending: { knocking } } = state.house;
  const rejected = blocks.flatMap(({ nodeId, holds }) => holds.map(({ remoteIp, untilMs }) => {
    const knock = knocking.find((one) => one.reason === 'rejected' && one.nodeId === nodeId && one.remoteIp === remoteIp);
    const why = ['Rejected ', untilMs ? ['until ', timeOfDay(untilMs)] : 'for good', '.', knock && attempts(knock)];
    return keptOutRow('hold', nodeId, remoteIp, why, () => liftHold(nodeId, remoteIp, nodeId));
  }));
  const dead = knocking.filter((knock) => knock.reason !== 'rejected').map((knock) =>
    keptOutRow('token', knock.nodeId, knock.remoteIp, ['Its token was revoked or replaced.', attempts(knock)], () => unblock(knock.nodeId)));
  const rows = [...dead, ...rejected];
  return rows.length > 0 && card('Kept out', h('a', { href: linkTo('access') }, 'All blocks'), h('ul.rows', {}, rows.slice(0, MAX_KEPT_OUT)));
}

/** @param {import('./types.js').Knock} knock */
const attempts = (knock) => [` It keeps knocking: ${counted(knock.count, 'attempt')}, the last `, timeAgo(knock.lastAtMs), '.'];

/** @param {string} nodeId */
async function unblock(nodeId) {
  await gateway.call('nodes.unblock', { node: queryFor({ nodeId }) });
  return { text: [foreign(nodeId), ' may ask again.'] };
}

/**
 * @param {string} kind
 * @param {string} nodeId
 * @param {string} remoteIp
 * @param {Child} why
 * @param {() => Promise<Outcome>} letAsk
 */
function keptOutRow(kind, nodeId, remoteIp, why, letAsk) {
  const key = `${kind} ${remoteIp} ${nodeId}`;
  return h('li.line.steady', { key },
    h('div.grow', {}, h('strong', {}, fitted(nodeId)), h('p.dim', {}, `At ${remoteIp}. `, why)),
    answerButton('button.small', 'Let it ask', key, letAsk));
}
