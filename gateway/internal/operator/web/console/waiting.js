import { ago, code, empty, facts, fill, foreign, guarded, h, input, problemLine, reconcile } from './dom.js';
import { REACTION_MS } from './steady.js';
import { isTicked, setTicked } from './ticks.js';

/** @typedef {import('./dom.js').Child} Child */
/** @typedef {import('./types.js').Request} Request */

/** @type {Record<string, string>} */
const WISHES = {
  pair: 'wants to pair',
  replace: 'wants to pair',
  adopt: 'brings a token that is unknown here',
  commands: 'offers new commands',
  device: 'wants to use the control plane',
};

/** @param {Request} request */
const titleOf = (request) => request.deviceId || request.displayName || request.nodeId;

/** @param {string[]} names */
const listed = (names) => foreign(names.join(', ') || 'none');

/**
 * A card is made anew when anything about its request changes, other than times and the state of the node that it replaces.
 * @param {Request} request
 */
function cardKey(request) {
  const replaces = request.replaces && [request.replaces.displayName, request.replaces.connected];
  return JSON.stringify({ ...request, replaces, ts: undefined, expiresAtMs: undefined });
}

/**
 * @param {import('./gateway.js').Gateway} gateway
 * @param {(count: number) => void} onCount
 * @returns {import('./types.js').View}
 */
export function waitingView(gateway, onCount) {
  const cards = h('div.stack');
  const footer = h('div.stack');
  const done = h('p.done', { role: 'status' });
  const problem = problemLine();
  /** @type {WeakMap<HTMLInputElement, Request>} */
  const requestOf = new WeakMap();

  async function refresh() {
    /** @type {{pending: Request[], knocking: {nodeId: string, remoteIp: string}[], fingerprint?: string}} */
    const { pending, knocking, fingerprint } = await gateway.call('nodes.pending');
    onCount(pending.length);
    // Oldest first, so that a newcomer never slides under the pointer.
    reconcile(cards, pending.reverse(), cardKey, card);
    cards.hidden = pending.length === 0;
    fill(footer,
      cards.hidden && empty('Nothing is waiting', 'Run ', code('nodegate node'), ' on a device, or open its app. Its request appears here.'),
      !cards.hidden && fingerprint && h('p.dim', {}, 'A node on TLS should show this fingerprint: ', code(fingerprint)),
      ...knocking.map((knock) => h('p.dim', {}, foreign(knock.nodeId), ` at ${knock.remoteIp} keeps knocking, but is blocked. `, code('nodegate nodes unblock'), ' lets it ask.')));
  }

  /**
   * Returns the handler of a button that answers a request. The result is shown outside the card, which may be gone by then.
   * @param {Request} request
   * @param {() => Promise<Child[]>} send Returns what to say.
   */
  function answer(request, send) {
    return guarded(problem, async () => {
      try {
        fill(done, ...await send());
      } catch (error) {
        fill(done);
        throw new Error(`${titleOf(request)}: ${/** @type {Error} */ (error).message}`, { cause: error });
      }
      await refresh();
    });
  }

  /** @param {Request} request */
  async function approve(request) {
    const commands = request.commands.filter((command) => isTicked(request, command));
    /** @type {{node?: import('./types.js').Node}} */
    const { node } = await gateway.call('nodes.approve', { requestId: request.requestId, commands });
    if (!node) return ['Approved the device ', foreign(titleOf(request)), '. Scopes: ', listed(request.scopes ?? []), '.'];
    return ['Approved ', foreign(node.displayName || node.nodeId), '. Commands: ', listed(node.granted), '.'];
  }

  /** @param {Request} request */
  async function reject(request) {
    await gateway.call('nodes.reject', { requestId: request.requestId });
    return ['Rejected the request of ', foreign(titleOf(request)), '.'];
  }

  /**
   * @param {Request} request
   * @param {string} command
   */
  function tick(request, command) {
    const box = input('input', { type: 'checkbox', checked: isTicked(request, command), value: command });
    requestOf.set(box, request);
    box.onchange = () => {
      setTicked(request, command, box.checked);
      for (const other of cards.querySelectorAll('input')) { // Another card may have the same node id.
        other.checked = isTicked(/** @type {Request} */ (requestOf.get(other)), other.value);
      }
    };
    return h('label', {}, box, foreign(command), request.dangerous.includes(command) && h('span.tag.bad', {}, 'dangerous'));
  }

  /**
   * The buttons come a moment after the card, so that a click that was already under way cannot answer what nobody has read.
   * @param {Request} request
   */
  function answers(request) {
    const row = h('div.row.answers.steady');
    setTimeout(() => fill(row,
      h('button.primary', { disabled: Boolean(request.conflict), onclick: answer(request, () => approve(request)) }, 'Approve'),
      h('button', { onclick: answer(request, () => reject(request)) }, 'Reject')), REACTION_MS);
    return row;
  }

  /** @param {Request} request */
  function card(request) {
    const { requestId, replaces, tailnet, commands, withheld } = request;
    const scopes = request.scopes?.join(', ');
    return h('article.card.stack', {},
      h('div.row', {}, h('h2', {}, foreign(titleOf(request))), h('span.grow', {}, WISHES[request.kind]), code(requestId)),
      replaces && h('p.problem', {}, 'This replaces the paired node ', foreign(replaces.displayName || replaces.nodeId),
        replaces.connected ? ', which is online now' : `, last seen ${replaces.lastSeenMs ? ago(replaces.lastSeenMs) : 'never'}`,
        '. Its token dies on approval.'),
      request.contested && h('p.problem', {}, 'Another request names the same node id. One of them may be an impostor.'),
      ...(request.notes ?? []).map((note) => h('p.problem', {}, foreign(note))),
      h('div.columns', {},
        h('section.verified', {}, h('h3', {}, 'Verified'), facts(
          ['Address', request.remoteIp], ['Transport', request.transport], ['Machine', tailnet?.machine], ['User', tailnet?.user],
          ['Token scopes', request.deviceId && scopes], ['Asked', new Date(request.ts).toLocaleTimeString()])),
        !request.deviceId && h('section.claimed', {}, h('h3', {}, 'Claimed by the node'), facts(
          ['Id', request.nodeId], ['Platform', request.platform], ['Model', request.modelIdentifier], ['Version', request.version]))),
      request.name && h('p', {}, 'Name after approval: ', h('strong', {}, foreign(request.name))),
      !request.deviceId && scopes && h('p', {}, 'Scopes that carry over: ', h('strong', {}, foreign(scopes))),
      commands.length > 0 && h('fieldset', {}, h('legend', {}, h('h3', {}, 'Commands to grant')),
        h('div.checks.steady', {}, ...commands.map((command) => tick(request, command)))),
      withheld.length > 0 && h('p.dim', {}, 'Declared, but not granted by this approval: ', listed(withheld), '.'),
      answers(request));
  }

  return { title: 'Waiting', element: h('div.stack', {}, h('div.outcome', {}, done, problem), cards, footer), refresh };
}
