// The one state that the page is rendered from. The gateway keeps it current through state.watch.

import { Gateway } from './gateway.js';

/**
 * @typedef {import('./types.js').Node} Node
 * @typedef {import('./types.js').Latest} Latest
 */

/** What the gateway has. A new connection fills a new House, which replaces the old one once it is whole. */
class House {
  /** @type {Map<string, Node>} */
  nodes = new Map();
  /** @type {Map<string, Latest[]>} by node id */
  readings = new Map();
  /** Counts the times that stored readings may have gone. */
  erasures = 0;
  /** @type {import('./types.js').Status | undefined} */
  status;
  /** @type {import('./types.js').Pending} */
  pending = { pending: [], knocking: [] };
  /** @type {import('./types.js').Invite[]} */
  invites = [];
  /** @type {import('./types.js').Block[]} */
  blocks = [];
  /** @type {import('./types.js').Device[]} */
  devices = [];
  /** @type {import('./types.js').Rule[]} */
  rules = [];
  /** @type {Node[] | undefined} */
  #sorted;

  /** @param {any} change An api.StateChange. */
  apply(change) {
    for (const id of change.gone ?? []) {
      this.nodes.delete(id);
      this.readings.delete(id);
    }
    for (const node of change.nodes ?? []) this.nodes.set(node.nodeId, node);
    if (change.gone || change.nodes) this.#sorted = undefined;
    for (const { nodeId, latest } of change.readings ?? []) {
      if (latest.length > 0) this.readings.set(nodeId, latest);
      else this.readings.delete(nodeId);
    }
    if (change.erased) this.erasures++;
    this.status = change.status ?? this.status;
    this.pending = change.pending ?? this.pending;
    this.invites = change.invites?.invites ?? this.invites;
    this.blocks = change.blocks?.blocks ?? this.blocks;
    this.devices = change.devices?.devices ?? this.devices;
    this.rules = change.rules?.rules ?? this.rules;
  }

  /**
   * Returns the id of the node that has a name, or else of one that had it when it was revoked or replaced.
   * @param {string} name
   */
  idNamed(name) {
    const isIt = (/** @type {string} */ other) => other.toLowerCase() === name.toLowerCase();
    return (this.sorted.find((node) => isIt(nameOf(node))) ?? this.blocks.find((block) => block.names.some(isIt)))?.nodeId;
  }

  /** Returns the nodes by name. Being online does not count, so that rows stay where they are. */
  get sorted() {
    this.#sorted ??= [...this.nodes.values()].sort((a, b) => compare(sortKeyOf(a), sortKeyOf(b)));
    return this.#sorted;
  }
}

/** @param {string} a @param {string} b */
export const compare = (a, b) => Number(a > b) - Number(a < b);

/**
 * Returns a function that works out something about a node once. A node that changes is a new object.
 * @template T
 * @param {(node: Node) => T} derive
 * @returns {(node: Node) => T}
 */
export function oncePerNode(derive) {
  /** @type {WeakMap<Node, T>} */
  const known = new WeakMap();
  return (node) => {
    if (!known.has(node)) known.set(node, derive(node));
    return /** @type {T} */ (known.get(node));
  };
}

/** Numbers are padded, so that pi-2 comes before pi-10. Intl.Collator takes too long for 10,000 nodes. */
const sortKeyOf = oncePerNode((node) => `${nameOf(node).toLowerCase().replace(/\d+/g, (digits) => digits.padStart(12, '0'))}\0${node.nodeId}`);

/**
 * Returns what to call a node: its name, or else what it calls itself, or else its id.
 * @param {{nodeId: string, displayName?: string}} node
 */
export const nameOf = (node) => node.displayName || node.nodeId;

/**
 * Returns how to name a node to the gateway, to which a leading @ would mean a tag.
 * @param {{nodeId: string}} node
 */
export const queryFor = ({ nodeId }) => (nodeId.startsWith('@') ? `\\${nodeId}` : nodeId);

export const state = {
  /** @type {'connecting' | 'live' | 'signed-out'} It is live once the house is whole. */
  connection: 'connecting',
  /** Why the browser is signed out, if that is known. */
  signedOutBecause: '',
  /** Counts the times that the connection has become live. */
  connections: 0,
  /** When the house was last known to be true. */
  heardAt: 0,
  house: new House(),
};

/** @type {() => void} */
let renderPage = () => {};
let renderDue = false;

/** @param {() => void} render */
export function renderWith(render) {
  renderPage = render;
  changed();
}

/** Renders the page soon, and once for a whole burst of changes. Handlers need not call it. */
export function changed() {
  if (renderDue) return;
  renderDue = true;
  setTimeout(renderNow);
}

/** Renders the page before the browser next draws it. */
export function renderNow() {
  renderDue = false;
  renderPage();
}

/** The gateway sends something every two seconds. One that is silent for longer than this is frozen or cut off. */
const SILENCE_MS = 7000;
let silenceTimer = 0;

export const gateway = new Gateway((connection, why = '') => {
  clearTimeout(silenceTimer);
  if (connection === 'open') watch();
  else Object.assign(state, { connection, signedOutBecause: why });
  if (connection === 'signed-out') Object.assign(state, { house: new House(), heardAt: 0 });
  changed();
});

async function watch() {
  const house = new House();
  const expectMore = () => {
    clearTimeout(silenceTimer);
    silenceTimer = setTimeout(() => gateway.reconnect(socket), SILENCE_MS);
  };
  const socket = gateway.socket;
  expectMore();
  await gateway.call('state.watch', {}, (change) => {
    expectMore();
    house.apply(change);
    if (change.whole) Object.assign(state, { house, connection: 'live', connections: state.connections + 1 });
    if (state.house !== house) return;
    state.heardAt = Date.now();
    if (Object.keys(change).length > 0) changed();
  }).catch(() => {});
  gateway.reconnect(socket);
}
