// Running a command: choosing it, filling its form, stopping it, and the results of one node.

import { checkedParams, newDraft, paramsForm } from './form.js';
import { Lost } from './gateway.js';
import { action, Action, load, remember } from './live.js';
import { Output } from './output.js';
import { card, empty, fitted, foreign, plain, problem, timeOfDay, whileBusy } from './parts.js';
import { h } from './render.js';
import { failureOf, resultOf, resultView, verdictBadge } from './result.js';
import { linkWith, queried, setQuery } from './route.js';
import { changed, gateway, queryFor, state } from './state.js';

/**
 * @typedef {import('./form.js').Command} Command
 * @typedef {import('./render.js').Child} Child
 * @typedef {import('./result.js').Result} Result
 * @typedef {import('./types.js').Node} Node
 * @typedef {{call: Call, output: Output, result?: Result}} Run
 */

const MAX_CHARACTERS = 100_000;
const KEPT_RUNS = 10;

/** A command that has been sent. Stopping it leaves the call open, so that the answer says how that went. */
export class Call {
  id = crypto.getRandomValues(new Uint32Array(4)).join('-');
  atMs = Date.now();
  running = true;
  #stopping = false;
  #stop = new Action();

  /**
   * @param {string} command
   * @param {unknown} params
   */
  constructor(command, params) {
    this.command = command;
    this.params = params;
  }

  /**
   * Returns why the call has failed, if it has.
   * @param {string} method
   * @param {object} whom
   * @param {(payload: any) => void} take Gets each event of a stream, or else the answer.
   * @returns {Promise<Result | undefined>}
   */
  async send(method, whom, take) {
    // A program outlives the page, but its Stop does not. This makes the browser ask before it leaves.
    const askFirst = (/** @type {Event} */ event) => event.preventDefault();
    addEventListener('beforeunload', askFirst);
    try {
      const answer = await gateway.call(method, { ...whom, command: this.command, params: this.params, callId: this.id }, (event) => {
        take(event);
        changed();
      });
      if (answer) take(answer);
      return undefined;
    } catch (error) {
      if (error instanceof Lost) return { verdict: 'unknown', tone: 'warn', note: `${error.message} The command may have run, or may still be running.` };
      return failureOf(/** @type {Error} */ (error));
    } finally {
      this.running = false;
      removeEventListener('beforeunload', askFirst);
    }
  }

  /** @param {Child} status Is shown with the command, its time and its params. */
  heading(status) {
    const MAX_PARAMS = 300;
    const stop = this.#stop.handler(async () => {
      this.#stopping ||= (await gateway.call('nodes.cancel', { callId: this.id })).found;
    });
    const params = JSON.stringify(this.params);
    return [
      h('div.row.run-head', {},
        h('h3.line', {}, fitted(this.command)), h('span.row', { role: 'status' }, status), h('span.dim.aside', {}, timeOfDay(this.atMs)),
        this.running && h('button.small.danger', { onclick: stop, ...whileBusy({ busy: this.#stopping }) }, this.#stopping ? 'Stopping…' : 'Stop')),
      params !== '{}' && h('p.dim.clamped.sent', {}, foreign(params.length > MAX_PARAMS ? `${params.slice(0, MAX_PARAMS)}…` : params)),
      this.running && problem(this.#stop.problem),
    ];
  }
}

/**
 * @param {Node} node
 * @returns {{value: Command[] | undefined, problem: string}} The commands that can be run on it.
 */
const commandsOf = (node) => load(`commands ${node.nodeId}`, node, async () => (await gateway.call('nodes.commands', { node: queryFor(node) })).commands);

/**
 * The form that runs the command which the URL names. No command is chosen by default, since a grant could change that.
 * @param {object} options
 * @param {string} options.key Tells its drafts from those of other forms.
 * @param {string[]} options.names The commands to choose from.
 * @param {Node | undefined} options.node One that can run the chosen command, and describes it.
 * @param {string} options.label That of its button.
 * @param {Child} options.caution
 * @param {(command: string, params: unknown) => Promise<unknown>} options.run
 */
export function commandForm({ key, names, node, label, caution, run }) {
  const name = queried('command');
  const described = node && commandsOf(node);
  const command = described?.value?.find((one) => one.name === name);
  const draft = remember(JSON.stringify(['params', key, name]), newDraft);
  const running = action(JSON.stringify(['run', key, name]));
  const onsubmit = running.handler(async () => {
    const params = command && checkedParams(command, draft);
    if (params !== undefined) await run(name, params);
  });
  const onchange = (/** @type {Event} */ event) => setQuery({ command: /** @type {HTMLSelectElement} */ (event.target).value });
  const listed = !name || names.includes(name) ? names : [...names, name];
  const form = command && paramsForm(command, draft);

  return h('form.stack', { onsubmit },
    h('div.row', {},
      h('select.command', { 'aria-label': 'Command', name: 'command', value: name, onchange },
        h('option', { value: '' }, 'Choose a command…'), listed.map((one) => h('option', { key: one, value: one }, plain(one)))),
      node?.dangerous?.includes(name) && h('span.badge.bad', {}, 'dangerous'),
      command?.summary && h('span.dim.summary', {}, foreign(command.summary))),
    problem(described?.problem ?? ''),
    form && h('div.stack', { key: name }, form.controls),
    caution && h('p.caution', {}, caution),
    problem(running.problem),
    form && h('div.row.steady', {}, h('button.primary', whileBusy(running), label), form.toggle));
}

/**
 * @param {string} nodeId
 * @returns {Run[]} The newest first.
 */
const runsOn = (nodeId) => remember(`runs ${nodeId}`, () => []);

/**
 * @param {Node} node
 * @param {string} command
 * @param {unknown} params
 */
async function runOn(node, command, params) {
  /** @type {Run} */
  const run = { call: new Call(command, params), output: new Output() };
  const runs = runsOn(node.nodeId);
  runs.splice(0, runs.length, run, ...runs.filter((old, i) => old.call.running || i + 1 < KEPT_RUNS));
  const failure = await run.call.send(command === 'system.run' ? 'nodes.stream' : 'nodes.invoke', { node: queryFor(node) }, (event) => {
    if (event.output) run.output.add(event.output, event.data ?? '');
    else if (event.ok) run.result = resultOf(command, event.payload, MAX_CHARACTERS);
  });
  run.result ??= failure;
  if (run.result) run.result.media = [...(run.result.media ?? []), ...run.output.media()];
}

/** @param {string} nodeId Shows what this page has run on it. */
export const runsView = (nodeId) => runsOn(nodeId).map(({ call, output, result }) =>
  h('article.card.run', { key: call.id }, call.heading(verdictBadge(result)), output.view(), result && resultView(result)));

/** @param {Node} node */
export function commandsView(node) {
  const name = queried('command');
  const grants = h('a', { href: linkWith({ tab: 'grants' }) }, 'Grants');
  if (node.invokable.length === 0 && !name) {
    return [h('div.card', {}, empty('No command can be run', 'Give it one under ', grants, ', or add a script on the node.')), runsView(node.nodeId)];
  }
  const invokable = node.invokable.includes(name);
  const offline = state.connection === 'live' && !node.connected && 'The node is offline.';
  return [
    card('Run a command', '', commandForm({
      key: `node ${node.nodeId}`,
      names: node.invokable,
      node: invokable ? node : undefined,
      label: 'Run',
      caution: name && !invokable ? ['This command cannot be run on this node. See ', grants, '.'] : offline,
      run: (command, params) => runOn(node, command, params),
    })),
    runsView(node.nodeId),
  ];
}
