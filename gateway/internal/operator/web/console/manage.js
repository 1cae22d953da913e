// Changing a node: its grants and scopes, its name and tags, and revoking it.

import { action, remember } from './live.js';
import { announce, bound, card, code, confirmed, fitted, foreign, plain, problem, whileBusy } from './parts.js';
import { h } from './render.js';
import { gateway, nameOf, queryFor, state } from './state.js';

/**
 * @typedef {import('./render.js').Child} Child
 * @typedef {import('./types.js').Node} Node
 */

const SCOPES = [
  { name: 'read', help: 'Read shared chat sessions and its own' },
  { name: 'write', help: 'Chat, and report readings' },
  { name: 'talk', help: 'Read the key of the speech service', dangerous: true },
  { name: 'execute', help: 'Have the agent run programs and dangerous commands', dangerous: true },
  { name: 'admin', help: 'Change shared settings and chat sessions', dangerous: true },
];

/**
 * @param {string} nodeId
 * @returns {{warnings: string[]}} What the gateway has said of the last change.
 */
export const lastChange = (nodeId) => remember(`last change ${nodeId}`, () => ({ warnings: [] }));

/**
 * @param {Node} node
 * @param {string} method
 * @param {object} params
 */
async function change(node, method, params = {}) {
  // A question may have been open for long, and the gateway would take a dead id for a name or for the start of another id.
  if (state.house.nodes.get(node.nodeId)?.createdAtMs !== node.createdAtMs) throw new Error('That node is no longer paired, so nothing was changed.');
  const { warnings = [] } = await gateway.call(method, { node: queryFor(node), ...params });
  lastChange(node.nodeId).warnings = warnings;
}

/** @param {Node} node */
const named = (node) => h('strong', {}, foreign(nameOf(node)));

/**
 * @param {Node} node
 * @param {object} right
 * @param {string} right.name
 * @param {boolean} right.held
 * @param {object} right.params Those that grant it.
 * @param {Child} right.question What to ask before it is granted, if anything.
 * @param {Child} right.marks
 */
function rightRow(node, { name, held, params, question, marks }) {
  const toggling = action(JSON.stringify(['grant', node.nodeId, params]));
  const onchange = toggling.handler(async () => {
    if (held || !question || await confirmed('Grant', question)) await change(node, held ? 'nodes.ungrant' : 'nodes.grant', params);
  });
  return h('li.steady', { key: name },
    h('label.right', {}, h('input', { type: 'checkbox', value: name, checked: held, onchange, ...whileBusy(toggling) }), h('span.row', {}, fitted(name), marks)),
    problem(toggling.problem));
}

const dangerMark = () => h('span.badge.bad', {}, 'dangerous');

/**
 * @param {Node} node
 * @param {string} name
 */
function commandRow(node, name) {
  const [held, declared, byNameOnly] = [node.granted, node.commands, node.byNameOnly].map((names) => names?.includes(name) ?? false);
  return rightRow(node, {
    name,
    held,
    params: { commands: [name], literal: true },
    question: byNameOnly && ['Grant ', code(name), ' on ', named(node), '? Whoever may run it can take control of that machine, so no approval or invite gives it.'],
    marks: [
      node.dangerous?.includes(name) && dangerMark(),
      byNameOnly && h('span.badge.warn', {}, 'only by name'),
      !declared && h('span.dim', {}, 'not offered by the node'),
      held && declared && !node.invokable.includes(name) && h('span.dim', {}, 'denied by the settings'),
    ],
  });
}

/** @param {Node} node */
export function grantsView(node) {
  const commands = [...new Set([...node.commands, ...node.granted])].sort();
  const scopeRow = (/** @type {typeof SCOPES[number]} */ { name, help, dangerous }) => rightRow(node, {
    name,
    held: node.scopes.includes(name),
    params: { scopes: [name] },
    question: dangerous && ['Give ', named(node), ' the scope ', code(name), `? It lets that node ${help.toLowerCase()}.`],
    marks: [dangerous && dangerMark(), h('span.dim.help', {}, help)],
  });
  return h('div.columns.tops', {},
    card('Commands', '',
      h('p.dim', {}, commands.length > 0 ? 'What may be run on this node. Dangerous commands see, hear, locate, spend or execute.' : 'This node offers no commands.'),
      h('ul.rows', {}, commands.map((name) => commandRow(node, name)))),
    card('Scopes', '', h('p.dim', {}, 'What this node may ask of the gateway.'), h('ul.rows', {}, SCOPES.map(scopeRow))));
}

/** @param {Node} node */
function nameCard(node) {
  const draft = remember(`name ${node.nodeId}`, () => ({ name: /** @type {string | undefined} */ (undefined) }));
  const renaming = action(`rename ${node.nodeId}`);
  const value = draft.name ?? node.alias ?? '';
  const onsubmit = renaming.handler(async () => {
    await change(node, 'nodes.rename', { name: value });
    if (draft.name === value) draft.name = undefined;
    announce(value.trim() ? ['It is called ', foreign(value), ' now.'] : 'Its name is removed.');
  });
  return card('Name', '',
    h('p.dim', {}, 'Rules, tokens and MQTT topics that use the old name do not follow.'),
    h('form.row', { onsubmit },
      h('input.grow', { ...bound(draft, 'name'), value, name: 'alias', 'aria-label': 'Name', placeholder: plain(nameOf(node)), autocomplete: 'off' }),
      h('button', whileBusy(renaming), 'Rename')),
    problem(renaming.problem));
}

/** @param {Node} node */
function tagsCard(node) {
  const draft = remember(`tags ${node.nodeId}`, () => ({ tags: '' }));
  const tagging = action(`tag ${node.nodeId}`);
  const onsubmit = tagging.handler(async () => {
    const typed = draft.tags;
    await change(node, 'nodes.tag', { tags: typed.split(/[\s,]+/).filter(Boolean).map((tag) => tag.replace(/^@/, '')) });
    if (draft.tags === typed) draft.tags = '';
  });
  const chip = (/** @type {string} */ tag) => h('button.small.chip', {
    key: tag, 'aria-label': plain(`Remove the tag ${tag}`), onclick: tagging.handler(() => change(node, 'nodes.untag', { tags: [tag] })),
  }, fitted(`@${tag}`), '×');
  return card('Tags', '',
    h('p.dim', {}, 'A tag makes a group. Rules and tokens that name it reach all its nodes.'),
    h('form.row', { onsubmit },
      h('input.grow', { ...bound(draft, 'tags'), name: 'tags', 'aria-label': 'New tags', placeholder: 'garden', autocomplete: 'off', autocapitalize: 'off' }),
      h('button', whileBusy(tagging), 'Add tag')),
    node.tags.length > 0 && h('div.row.steady', {}, node.tags.map(chip)),
    problem(tagging.problem));
}

/** @param {Node} node */
function revokeCard(node) {
  const revoking = action(`revoke ${node.nodeId}`);
  const onclick = revoking.handler(async () => {
    const id = nameOf(node) !== node.nodeId && [' (id ', foreign(node.nodeId), ')'];
    if (!await confirmed('Revoke', 'Revoke ', named(node), id, '? Its token dies, and it must pair again.')) return;
    await change(node, 'nodes.revoke');
    announce([named(node), ' is revoked.']);
  });
  return card('Revoke', h('button.danger', { onclick, ...whileBusy(revoking) }, 'Revoke this node'),
    h('p.dim', {}, 'It is disconnected at once, and loses its name, its grants and its private session. This cannot be undone.'),
    problem(revoking.problem));
}

/** @param {Node} node */
export const settingsView = (node) => [h('div.columns', {}, nameCard(node), tagsCard(node)), revokeCard(node)];
