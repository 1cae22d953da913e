import { ago, code, empty, facts, fill, foreign, guarded, h, input, problemLine, reconcile } from './dom.js';

/** @typedef {import('./types.js').Request} Request */

/** @type {Record<string, string>} */
const WISHES = {
  pair: 'wants to pair',
  replace: 'wants to pair',
  adopt: 'brings a token that is unknown here',
  commands: 'offers new commands',
  device: 'wants to use the control plane',
};

/**
 * @param {import('./gateway.js').Gateway} gateway
 * @param {(count: number) => void} onCount
 * @returns {import('./types.js').View}
 */
export function waitingView(gateway, onCount) {
  const cards = h('div.stack');
  const footer = h('div.stack');

  async function refresh() {
    /** @type {{pending: Request[], knocking: {nodeId: string, remoteIp: string}[], fingerprint?: string}} */
    const { pending, knocking, fingerprint } = await gateway.call('nodes.pending');
    onCount(pending.length);
    // Oldest first, so that a newcomer never slides under the pointer.
    reconcile(cards, pending.reverse(), (r) => JSON.stringify([r.requestId, r.kind, r.contested, r.replaces?.connected, r.commands]), card);
    cards.hidden = pending.length === 0;
    fill(footer,
      cards.hidden && empty('Nothing is waiting', 'Run ', code('nodegate node'), ' on a device, or open its app. Its request appears here.'),
      !cards.hidden && fingerprint && h('p.dim', {}, 'A node on TLS should show this fingerprint: ', code(fingerprint)),
      ...knocking.map((knock) => h('p.dim', {}, foreign(knock.nodeId), ` at ${knock.remoteIp} keeps knocking, but is blocked. `, code('nodegate nodes unblock'), ' lets it ask.')));
  }

  /** @param {Request} request */
  function card(request) {
    const { requestId, replaces, tailnet } = request;
    const problem = problemLine();
    const boxes = request.commands.map((value) => input('input', { type: 'checkbox', checked: true, value }));
    const answer = (/** @type {string} */ method, /** @type {() => object} */ more) =>
      guarded(problem, () => gateway.call(method, { requestId, ...more() }).then(refresh));
    return h('article.card.stack', {},
      h('div.row', {}, h('h2', {}, foreign(request.deviceId || request.displayName || request.nodeId)), h('span.grow', {}, WISHES[request.kind]), code(requestId)),
      replaces && h('p.problem', {}, 'This replaces the paired node ', foreign(replaces.displayName || replaces.nodeId),
        replaces.connected ? ', which is online now' : `, last seen ${replaces.lastSeenMs ? ago(replaces.lastSeenMs) : 'never'}`, '. Its token dies on approval.'),
      request.contested && h('p.problem', {}, 'Another request names the same node id. One of them may be an impostor.'),
      h('div.columns', {},
        h('section.verified', {}, h('h3', {}, 'Verified'), facts(
          ['Address', request.remoteIp], ['Transport', request.transport], ['Machine', tailnet?.machine], ['User', tailnet?.user],
          ['Token scopes', request.scopes?.join(', ')], ['Asked', new Date(request.ts).toLocaleTimeString()])),
        !request.deviceId && h('section.claimed', {}, h('h3', {}, 'Claimed by the node'), facts(
          ['Id', request.nodeId], ['Platform', request.platform], ['Model', request.modelIdentifier], ['Version', request.version]))),
      boxes.length > 0 && h('fieldset', {}, h('legend', {}, h('h3', {}, 'Commands to grant')), h('div.checks', {},
        ...boxes.map((box) => h('label', {}, box, foreign(box.value), request.dangerous.includes(box.value) && h('span.tag.bad', {}, 'dangerous'))))),
      request.withheld.length > 0 && h('p.dim', {}, foreign(request.withheld.join(', ')), ' is left out. Only a grant by name gives it.'),
      problem,
      h('div.row', {},
        h('button.primary', { onclick: answer('nodes.approve', () => ({ commands: boxes.filter((box) => box.checked).map((box) => box.value) })) }, 'Approve'),
        h('button', { onclick: answer('nodes.reject', () => ({})) }, 'Reject')));
  }

  return { title: 'Waiting', element: h('div.stack', {}, cards, footer), refresh };
}
