// Who can get in and who is kept out: browsers, other clients of the control plane, invites and blocks.

import { action } from './live.js';
import { announce, card, code, confirmed, fitted, foreign, pageHead, tagLinks, timeAgo, timeOfDay, whileBusy } from './parts.js';
import { h } from './render.js';
import { linkWith, queried, setQuery } from './route.js';
import { gateway, nameOf, queryFor, state } from './state.js';
import { counted } from './text.js';

/**
 * @typedef {import('./render.js').Child} Child
 * @typedef {import('./types.js').Device} Device
 * @typedef {import('./types.js').Block} Block
 */

const MAX_BLOCKS = 50;

/** @param {Device} device The gateway gives such an id to each browser that signs in. */
const isBrowser = (device) => /^console-[a-z0-9]{8}$/.test(device.deviceId);

export function accessView() {
  const { devices, invites } = state.house;
  const browsers = devices.filter((device) => isBrowser(device) && device.trusted);
  const isThis = (/** @type {Device} */ device) => device.deviceId === gateway.deviceId;
  const clients = devices.filter((device) => !isBrowser(device));
  return [
    pageHead('Access'),
    list('Browsers', '', [...browsers.filter(isThis).map(thisBrowserRow), ...browsers.filter((device) => !isThis(device)).map(browserRow)], 'No browser is signed in.'),
    list('Other clients', '', clients.map(clientRow), ['No script or app has access. ', code('nodegate token'), ' makes a token for one.']),
    list('Open invites', h('a', { href: linkWith({ add: 'pi' }) }, 'Add a node'), invites.map(inviteRow), 'No invite is open.'),
    blockList(),
  ];
}

/**
 * @param {string} title
 * @param {Child} aside
 * @param {Child[]} rows
 * @param {Child} ifNone
 */
const list = (title, aside, rows, ifNone) => card(title, aside, rows.length > 0 ? h('ul.rows', {}, rows) : h('p.dim', {}, ifNone));

/**
 * @param {string} key
 * @param {Child} title
 * @param {Child} detail
 * @param {Child} control
 */
const row = (key, title, detail, control) => h('li.line.steady', { key }, h('div.grow', {}, h('div.row', {}, title), h('p.dim', {}, detail)), control);

/**
 * A button whose row may be gone when its work ends, so that the result is announced.
 * @param {string} label
 * @param {string} subject
 * @param {() => Promise<Child>} run Returns what to say, if anything was done.
 */
function rowButton(label, subject, run) {
  const work = action(`${label} ${subject}`);
  const onclick = work.handler(async () => {
    try {
      const said = await run();
      if (said) announce(said);
    } catch (error) {
      announce(foreign(/** @type {Error} */ (error).message), true);
    }
  });
  return h('button.small', { onclick, 'aria-label': `${label}: ${subject}`, ...whileBusy(work) }, label);
}

/** @param {{warnings?: string[]}} result */
const warningsOf = ({ warnings = [] }) => warnings.map((warning) => [' Warning: ', foreign(warning), '.']);

/** @param {Device} device */
const inUse = (device) => state.connection === 'live' && device.connected && h('span.badge.good', {}, 'connected');

/** @param {Device} device */
const signedIn = (device) => ['Signed in ', timeAgo(device.trustedAtMs ?? 0), '.'];

/** @param {Device} device */
function thisBrowserRow(device) {
  const signOut = async () => {
    if (await confirmed('Sign out', 'All tabs of this browser are signed out. To get in again, you need a new link from ', code('nodegate console'), '.')) await gateway.signOut();
  };
  const work = action('sign out');
  return row(device.deviceId, [h('strong', {}, device.deviceId), h('span.badge.count', {}, 'this browser')], signedIn(device),
    h('button.small', { onclick: work.handler(signOut) }, 'Sign out'));
}

/** @param {Device} device */
const browserRow = (device) => row(device.deviceId, [h('strong', {}, device.deviceId), inUse(device)], signedIn(device),
  rowButton('Revoke', device.deviceId, () => revoke(device, 'browser')));

/**
 * @param {Device} device
 * @param {string} noun
 */
async function revoke({ deviceId }, noun) {
  if (!await confirmed('Revoke', `The ${noun} `, h('strong', {}, foreign(deviceId)), ' is cut off at once, and none of its tokens will work again.')) return '';
  return [`Revoked the ${noun} `, foreign(deviceId), '.', warningsOf(await gateway.call('devices.revoke', { deviceId }))];
}

/** @param {Device} device */
async function trust({ deviceId }) {
  if (!await confirmed('Trust', 'The client ', h('strong', {}, foreign(deviceId)), ' can then do what its tokens allow. Those from before a revocation stay dead.')) return '';
  await gateway.call('devices.trust', { deviceId });
  return ['Trusted the client ', foreign(deviceId), '.'];
}

/** @param {Device} device */
function clientRow(device) {
  const { deviceId, trustedAtMs, revokedAtMs, heldUntilMs } = device;
  const name = h('strong.line', {}, fitted(deviceId));
  if (trustedAtMs) return row(deviceId, [name, inUse(device)], ['Trusted ', timeAgo(trustedAtMs), '.'], rowButton('Revoke', deviceId, () => revoke(device, 'client')));
  const history = [revokedAtMs ? ['Revoked ', timeAgo(revokedAtMs), '.'] : 'Rejected.', heldUntilMs && [' It cannot ask again until ', timeOfDay(heldUntilMs), '.']];
  return row(deviceId, [name, h('span.badge', {}, 'no access')], history.filter(Boolean), rowButton('Trust', deviceId, () => trust(device)));
}

/** @param {import('./types.js').Invite} invite */
function inviteRow({ inviteId, uses, used, expiresAtMs, commands, scopes = [], tags }) {
  const end = async () => {
    if (!await confirmed('End the invite', 'The invite ', code(inviteId), ' pairs no more nodes. Those that it has paired stay.')) return '';
    return [`Ended the invite ${inviteId}.`, warningsOf(await gateway.call('nodes.uninvite', { inviteId }))];
  };
  const granted = commands ? commands.join(', ') || 'no commands' : 'the commands that a node declares';
  return row(inviteId, [h('strong', {}, uses === 1 ? 'For one node' : `For ${counted(uses, 'node')}, ${used} joined`), code(inviteId), tagLinks(tags)],
    ['Expires ', timeAgo(expiresAtMs), '. It grants ', foreign(granted), '.', scopes.length > 0 && ` Scopes: ${scopes.join(', ')}.`],
    rowButton('End', inviteId, end));
}

function blockList() {
  const { blocks } = state.house;
  const wanted = queried('find').trim().toLowerCase();
  const found = wanted ? blocks.filter((block) => [block.nodeId, ...block.names].some((text) => text.toLowerCase().includes(wanted))) : blocks;
  const oninput = (/** @type {Event} */ event) => setQuery({ find: /** @type {HTMLInputElement} */ (event.target).value });
  const search = (blocks.length > MAX_BLOCKS || queried('find')) && h('input', { type: 'search', 'aria-label': 'Find a block', placeholder: 'Find a block', value: queried('find'), oninput });
  const rows = found.slice(0, MAX_BLOCKS).map(blockRow);
  if (found.length > MAX_BLOCKS) rows.push(h('li.dim', { key: '' }, `Search to see the other ${(found.length - MAX_BLOCKS).toLocaleString('en')}.`));
  return list('Blocks', search, rows, wanted ? 'No block matches.' : 'Nothing is blocked. A node that you reject, revoke or replace shows up here.');
}

/** @param {Block} block */
function blockRow({ nodeId, holds, deadTokens, retired, names }) {
  const paired = state.house.nodes.get(nodeId);
  const name = paired ? nameOf(paired) : names[0] ?? nodeId;
  const knocks = state.house.pending.knocking.some((knock) => knock.nodeId === nodeId);
  const unblock = async () => {
    const question = [h('strong', {}, foreign(name)), ' may then ask to pair again, even with an old token, and an invite can admit it. It gets no access by this alone.'];
    if (!await confirmed('Unblock', question)) return '';
    // The question may have been open for long, and the gateway would take an id that is not blocked for the start of another.
    if (state.house.blocks.some((block) => block.nodeId === nodeId)) await gateway.call('nodes.unblock', { node: queryFor({ nodeId }) });
    return [foreign(name), ' may ask again.'];
  };
  return row(nodeId,
    [h('strong.line', {}, fitted(name)), paired && h('span.badge', {}, 'still paired'), knocks && h('span.badge.warn', {}, 'keeps knocking')],
    [
      holds.map(({ remoteIp, untilMs }) => [`Rejected at ${remoteIp} `, untilMs ? ['until ', timeOfDay(untilMs)] : 'for good', '. ']),
      retired && [`It was ${retired}, so no invite admits `, foreign([...new Set([...names, nodeId])].join(' or ')), '. '],
      deadTokens > 0 && `It has ${counted(deadTokens, 'dead token')}, with which it cannot ask to pair.`,
    ],
    rowButton('Unblock', name, unblock));
}
