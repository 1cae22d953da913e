import { ago, code, confirmed, empty, facts, fill, foreign, guarded, h, input, problemLine, reconcile } from './dom.js';
import { runPanel } from './run.js';

/** @typedef {import('./types.js').Node} Node */

const PAGE = 50;

/** @param {Node} node */
const nameOf = (node) => node.displayName || node.nodeId;

/** @param {Node} node */
function presence(node) {
  if (node.connected) return node.roundTripMs ? `online · ${node.roundTripMs.toFixed(1)} ms` : 'online';
  return node.lastSeenMs ? `seen ${ago(node.lastSeenMs)}` : 'never seen';
}

/**
 * @param {import('./gateway.js').Gateway} gateway
 * @returns {import('./types.js').View}
 */
export function nodesView(gateway) {
  /** @type {Node[]} */
  let nodes = [];
  let shown = PAGE;
  const search = input('input', { type: 'search', placeholder: 'Find a node', ariaLabel: 'Find a node', className: 'grow', oninput: render });
  const [count, rows, footer, invitation, problem] = [h('span.dim'), h('div.card.list'), h('div.stack'), h('div.card.stack', { hidden: true }), problemLine()];
  const more = h('button', { onclick: () => { shown += 4 * PAGE; render(); } });

  async function refresh() {
    ({ nodes } = await gateway.call('nodes.status'));
    render();
  }

  function render() {
    const words = search.value.trim().toLowerCase();
    const found = nodes.filter((node) => `${nameOf(node)} ${node.nodeId} ${node.remoteIp ?? ''}`.toLowerCase().includes(words));
    const page = found.slice(0, shown);
    reconcile(rows, page, (node) => node.nodeId, row).forEach((element, i) => fill(/** @type {HTMLElement} */ (element.firstChild),
      h(page[i].connected ? 'span.dot.online' : 'span.dot'), h('strong', {}, foreign(nameOf(page[i]))),
      h('span.dim.wide', {}, foreign(page[i].platform ?? '')), h('span.dim.wide', {}, page[i].remoteIp), h('span.dim', {}, presence(page[i]))));
    rows.hidden = found.length === 0;
    more.hidden = found.length <= shown;
    fill(more, `Show more (${found.length - shown} left)`);
    fill(count, nodes.length > 0 && `${nodes.filter((node) => node.connected).length} of ${nodes.length} online`);
    footer.hidden = !rows.hidden;
    fill(footer, nodes.length > 0 ? empty('No node matches', 'Search by name, id or address.')
      : empty('No node is paired', 'Run ', code('nodegate node'), ' on a device and approve it under Waiting, or make an invite.'));
  }

  /**
   * Returns how to name a node to the gateway, to which a leading @ would mean a tag.
   * @param {Node} node
   */
  function queryFor({ nodeId }) {
    return nodeId.startsWith('@') ? `\\${nodeId}` : nodeId;
  }

  /** @param {Node} node */
  function row(listed) {
    const nodeId = queryFor(listed);
    const body = h('div.stack');
    const open = async () => {
      /** @type {[Node, {commands: import('./types.js').Command[]}]} */
      const [node, { commands }] = await Promise.all(/** @type {const} */ ([gateway.call('nodes.describe', { node: nodeId }), gateway.call('nodes.commands', { node: nodeId })]));
      const runner = h('section.stack', {}, ...runPanel(gateway, nodeId, commands));
      fill(body, ...details(node, async () => fill(runner, ...runPanel(gateway, nodeId, (await gateway.call('nodes.commands', { node: nodeId })).commands))));
      body.insertBefore(runner, body.children[1]);
    };
    const element = h('details', { ontoggle: guarded(problem, async () => element.hasAttribute('open') && open()) }, h('summary'), body);
    return element;
  }

  /**
   * @param {Node} node
   * @param {() => Promise<unknown>} onGrants
   */
  function details(node, onGrants) {
    const failure = problemLine();
    const change = async (/** @type {string} */ method, params = {}) => {
      const { warnings } = await gateway.call(method, { node: queryFor(node), ...params });
      await refresh();
      if (warnings?.length) await confirmed('OK', foreign(warnings.join(' ')));
    };
    const name = input('input', { value: nameOf(node), ariaLabel: 'Name' });
    const grants = [...new Set([...node.commands, ...node.granted])].sort().map((command) => {
      const box = input('input', { type: 'checkbox', checked: node.granted.includes(command) });
      box.onchange = guarded(failure, async () => {
        await change(box.checked ? 'nodes.grant' : 'nodes.ungrant', { commands: [command], literal: true }).catch((error) => {
          box.checked = !box.checked;
          throw error;
        });
        await onGrants();
      });
      return h('label', {}, box, foreign(command));
    });
    const revoke = async () => {
      const latest = nodes.find(({ nodeId }) => nodeId === node.nodeId) ?? node; // It may have been renamed.
      const question = ['Revoke ', foreign(nameOf(latest)), ' (id ', foreign(node.nodeId), ')?'];
      if (await confirmed('Revoke', ...question, ' Its token dies, and it must pair again.')) await change('nodes.revoke');
    };
    return [
      h('div.columns', {},
        h('section.verified', {}, h('h3', {}, 'Verified'), facts(['Id', node.nodeId], ['Address', node.remoteIp], ['Transport', node.transport],
          ['Machine', node.tailnet?.machine], ['User', node.tailnet?.user], ['Scopes', node.scopes.join(', ')])),
        h('section.claimed', {}, h('h3', {}, 'Claimed by the node'), facts(
          ['Name', node.claimedName], ['Platform', node.platform], ['Model', node.modelIdentifier], ['Version', node.version]))),
      grants.length > 0 && h('fieldset', {}, h('legend', {}, h('h3', {}, 'Granted commands')), h('div.checks.steady', {}, ...grants)),
      failure,
      h('form.row.steady', { onsubmit: guarded(failure, () => change('nodes.rename', { name: name.value })) },
        name, h('button', {}, 'Rename'), h('span.grow'),
        h('button.danger', { type: 'button', onclick: guarded(failure, revoke) }, 'Revoke')),
    ];
  }

  async function invite() {
    const { url, expiresAtMs } = await gateway.call('nodes.invite');
    fill(invitation, h('p', {}, `Run this on the device. It pairs one node with all its commands, until ${new Date(expiresAtMs).toLocaleTimeString()}.`),
      h('pre', { tabIndex: 0 }, `nodegate node '${url}'`)).hidden = false;
  }

  const toolbar = h('div.row', {}, search, count, h('button', { onclick: guarded(problem, invite) }, 'Make an invite'));
  more.hidden = rows.hidden = true;
  return { title: 'Nodes', element: h('div.stack', {}, toolbar, problem, invitation, rows, more, footer), refresh };
}
