// The dialog that adds a node. Its secrets are made only on request, and live only in this page's memory.

import { copyable } from './copy.js';
import { action, load, remember } from './live.js';
import { bound, code, dialog, foreign, presenceDot, problem, timeOfDay, whileBusy } from './parts.js';
import { h } from './render.js';
import { linkTo, linkWith, queried, setQuery } from './route.js';
import { gateway, nameOf, queryFor, state } from './state.js';

/**
 * @typedef {import('./render.js').Child} Child
 * @typedef {import('./types.js').Node} Node
 * @typedef {{inviteId: string, url: string, expiresAtMs: number, setupCode?: string, qrCode?: string}} Invitation
 * @typedef {{nodeId: string, token: string, node: Node, addresses?: string[], fingerprint?: string, warnings?: string[]}} Added
 * @typedef {{invitation?: Invitation, added?: Added, address?: string, id?: string, commands?: string, name?: string}} Progress
 */

/** @type {Record<string, string>} */
const KINDS = { pi: 'Pi or computer', phone: 'Phone', microcontroller: 'Microcontroller' };

/** @param {string} kind */
const progressOf = (kind) => remember(`add ${kind}`, () => /** @type {Progress} */ ({}));

/** @param {Progress} progress */
const startOver = (progress) => Object.assign(progress, { invitation: undefined, added: undefined, id: '', name: undefined });

export function addDialog() {
  const kind = Object.hasOwn(KINDS, queried('add')) ? queried('add') : 'pi';
  const progress = progressOf(kind);
  const close = () => {
    if (joinedNode(progress)) startOver(progress); // An unused secret is shown again, rather than another be made.
    setQuery({ add: undefined });
  };
  return dialog('Add a node', close,
    h('div.segments.kinds', {}, Object.entries(KINDS).map(([name, label]) => h('a', { href: linkWith({ add: name }), 'aria-current': name === kind && 'true' }, label))),
    h('div.stack', { key: kind, tabindex: -1, rendered: keepFocusInside }, step(kind, progress)),
    h('div.row.end', {}, h('button', { onclick: close }, 'Close')));
}

/** @param {HTMLElement} element Each step takes the place of the button that led to it. */
function keepFocusInside(element) {
  if (document.activeElement === document.body) element.focus();
}

/** @param {Progress} progress */
function joinedNode({ invitation, added }) {
  if (invitation) return state.house.sorted.find((node) => node.inviteId === invitation.inviteId);
  const node = added && state.house.nodes.get(added.nodeId);
  return added && node && hasToken(node, added) && (node.connected || node.lastSeenMs) ? node : undefined;
}

/**
 * @param {Node} node
 * @param {Added} added
 */
const hasToken = (node, added) => node.approvedAtMs === added.node.approvedAtMs;

/**
 * @param {string} kind
 * @param {Progress} progress
 */
function step(kind, progress) {
  if (state.connection !== 'live') return problem('The gateway does not answer. This goes on when it is back.');
  const node = joinedNode(progress);
  if (node) return joined(node, progress);
  if (kind === 'microcontroller') return progress.added ? tokenStep(progress.added, progress) : tokenForm(progress);
  return progress.invitation ? inviteStep(kind, progress.invitation, progress) : inviteForm(kind, progress);
}

/**
 * Reports whether a secret that the house does not show is void. It may only be newer than the house, so the gateway is asked.
 * @param {string} key
 * @param {unknown} version
 * @param {() => Promise<boolean>} isValid
 */
const isVoid = (key, version, isValid) => load(key, version, isValid).value === false;

const checking = () => h('p.dim', {}, 'One moment…');

/** @param {...Child} text */
const awaited = (...text) => h('p.line.awaited', { role: 'status' }, h('span.dot', {}), h('span.grow', {}, text));

/**
 * @param {string} kind
 * @param {Progress} progress
 */
function inviteForm(kind, progress) {
  const phone = kind === 'phone';
  const work = action(`invite ${kind}`);
  const onsubmit = work.handler(async () => {
    progress.invitation = await gateway.call('nodes.invite', { address: progress.address?.trim(), ...(phone && { openclaw: true, qr: 'svg' }) });
  });
  return h('form.stack', { onsubmit },
    h('p', {}, phone ? 'OpenClaw\'s app for iOS or Android joins by scanning a QR code.' : 'A Pi, or any computer that has nodegate, joins with one line.',
      ' The invite works once, for 10 minutes, and needs no approval. It grants the commands that the node declares.'),
    h('label.field', {}, h('span.dim', {}, 'The address at which the node reaches the gateway (optional)'),
      h('input', { name: 'address', placeholder: 'The gateway\'s own', autocapitalize: 'off', spellcheck: 'false', ...bound(progress, 'address') })),
    problem(work.problem),
    h('div.row', {}, h('button.primary', whileBusy(work), phone ? 'Make a QR code' : 'Make an invite')));
}

/**
 * @param {string} kind
 * @param {Invitation} invitation
 * @param {Progress} progress
 */
function inviteStep(kind, invitation, progress) {
  const { inviteId, expiresAtMs } = invitation;
  const isListed = (/** @type {{invites: {inviteId: string}[]}} */ { invites }) => invites.some((invite) => invite.inviteId === inviteId);
  if (!isListed(state.house)) {
    if (!isVoid(`invite ${inviteId}`, state.house.invites, () => gateway.call('nodes.invites').then(isListed))) return checking();
    return [h('p.caution', { role: 'status' }, 'That invite works no longer. It was used or ended, or it has expired.'), inviteForm(kind, progress)];
  }
  const end = action(`uninvite ${inviteId}`);
  return [
    kind === 'phone' ? qrCode(invitation) : copyable('Run this on the node', `nodegate node '${invitation.url}'`),
    awaited('Waiting for the node. The invite works once, until ', timeOfDay(expiresAtMs), '.'),
    problem(end.problem),
    h('div.row', {}, h('button.small.danger', { onclick: end.handler(() => gateway.call('nodes.uninvite', { inviteId })), ...whileBusy(end) }, 'End the invite')),
  ];
}

/** @param {Invitation} invitation */
function qrCode({ inviteId, qrCode: dataURL = '', setupCode = '' }) {
  // The Content-Security-Policy allows no data: URL.
  const { value: src } = load(`QR code ${inviteId}`, 0, async (signal) => {
    const url = URL.createObjectURL(new Blob([atob(dataURL.split(',')[1])], { type: 'image/svg+xml' }));
    signal.addEventListener('abort', () => URL.revokeObjectURL(url));
    return url;
  });
  return [
    h('p', {}, 'In OpenClaw\'s app, scan this or paste the setup code.'),
    h('div.qr', {}, src && h('img.media', { src, alt: 'The setup code as a QR code' })),
    copyable('Setup code', setupCode),
  ];
}

/** @param {Progress} progress */
function tokenForm(progress) {
  const work = action('add with a token');
  const onsubmit = work.handler(async () => {
    const commands = progress.commands?.split(/[\s,]+/).filter(Boolean);
    progress.added = await gateway.call('nodes.add', { nodeId: progress.id?.trim(), commands });
  });
  const exact = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' };
  return h('form.stack', { onsubmit },
    h('p', {}, 'An ESP32 or a Pico W is paired in advance. You get a token and a fingerprint to put into its program.'),
    h('label.field', {}, h('span.dim', {}, 'The id that it will send'), h('input', { name: 'id', required: true, placeholder: 'esp32', ...exact, ...bound(progress, 'id') })),
    h('label.field', {}, h('span.dim', {}, 'Commands to grant (optional)'), h('input', { name: 'commands', placeholder: 'led, relay', ...exact, ...bound(progress, 'commands') })),
    problem(work.problem),
    h('div.row', {}, h('button.primary', whileBusy(work), 'Make a token')));
}

/**
 * @param {Added} added
 * @param {Progress} progress
 */
function tokenStep(added, progress) {
  const node = state.house.nodes.get(added.nodeId);
  if (!node || !hasToken(node, added)) {
    const isValid = () => gateway.call('nodes.describe', { node: queryFor(added) }).then((now) => hasToken(now, added), () => false);
    if (!isVoid(`token ${added.node.approvedAtMs}`, node, isValid)) return checking();
    return [h('p.caution', { role: 'status' }, 'The token of ', foreign(added.nodeId), ' works no longer. It was revoked or replaced.'), tokenForm(progress)];
  }
  return [
    added.warnings?.map((warning) => h('p.caution', {}, foreign(warning))),
    h('p', {}, 'Put these into the program of ', code(added.nodeId), '. The token cannot be shown again once you reload this page.'),
    copyable('Token', added.token),
    added.fingerprint ? copyable('Fingerprint to pin', added.fingerprint) : h('p.caution', {}, 'TLS is off, so there is no fingerprint, and the token travels in the clear.'),
    added.addresses?.[0] && copyable('The gateway\'s address', added.addresses[0]),
    awaited('Waiting for the node to connect.'),
    h('div.row', {}, h('button.small', { onclick: () => startOver(progress) }, 'Add another')),
  ];
}

/**
 * @param {Node} node
 * @param {Progress} progress
 */
function joined(node, progress) {
  const work = action(`name ${node.nodeId}`);
  const name = progress.name ?? nameOf(node);
  const onsubmit = work.handler(() => gateway.call('nodes.rename', { node: queryFor(node), name }));
  const named = node.alias === name.trim();
  return [
    h('p.line.done', { role: 'status' }, presenceDot(node), h('span.grow', {}, h('strong', {}, foreign(nameOf(node))), ' has joined',
      node.remoteIp && ` from ${node.remoteIp}`, '. Commands: ', foreign(node.granted.join(', ') || 'none'), '.')),
    h('form.row.naming', { onsubmit },
      h('label.field.grow', {}, h('span.dim', {}, 'Give it a name, for rules and commands to go by'),
        h('input', { name: 'name', required: true, autocomplete: 'off', ...bound(progress, 'name'), value: name })),
      h('button.primary', whileBusy({ busy: work.busy || named }), named ? 'Saved' : 'Save the name')),
    problem(work.problem),
    h('div.row', {},
      h('a.button', { href: linkTo('nodes', node.nodeId), onclick: () => startOver(progress) }, 'Open its page'),
      h('button', { onclick: () => startOver(progress) }, 'Add another')),
  ];
}
