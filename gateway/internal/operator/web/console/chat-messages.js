// The messages of a transcript, with their tool calls.

import { nodeAt } from './events.js';
import { markdown } from './markdown.js';
import { fitted, foreign, media, nodeLink, plainLines, problem, timeOfDay } from './parts.js';
import { h } from './render.js';
import { gateway, nameOf } from './state.js';

/**
 * @typedef {import('./render.js').Child} Child
 * @typedef {{kind?: string, id?: string}} Speaker
 * @typedef {{type: string, text?: string, content?: string, id?: string, name?: string, nodeId?: string, arguments?: Record<string, unknown>}} Part
 * @typedef {{
 *   role: string, content: Part[], timestamp: number, idempotencyKey?: string, toolCallId?: string, toolName?: string,
 *   isError?: boolean, nodeId?: string, stopReason?: string, errorMessage?: string,
 * }} Body
 * @typedef {{id?: number, turn: number, speaker: Speaker, body: Body, markdown?: import('./markdown.js').Element[]}} Message
 * @typedef {{runId: string, turn: number, speaker: Speaker, started: boolean, messages: Message[]}} Run
 */

const MAX_ERROR = 500;

/** @param {Speaker} speaker */
export const isThisBrowser = ({ kind, id }) => kind === 'device' && id === gateway.deviceId;

/**
 * A node is a link, so that none can pass for the user or the agent by its name.
 * @param {Speaker} speaker
 * @param {number} [ms] When it spoke, unless that is now.
 * @returns {Child}
 */
export function speakerName(speaker, ms = Infinity) {
  const { kind, id = '' } = speaker;
  if (isThisBrowser(speaker)) return h('strong', {}, 'You');
  if (kind === 'node') return nodeAt(id, ms) ? [nodeLink(id), h('span.badge', {}, 'node')] : h('strong', {}, 'A node that is no longer paired');
  if (kind === 'rule') return [h('strong.line', {}, fitted(id)), h('span.badge', {}, 'rule')];
  if (kind === 'device') return [h('strong.line', {}, fitted(id)), h('span.badge', {}, id.startsWith('console-') ? 'browser' : 'client')];
  return h('strong', {}, kind === 'operator' ? 'The command line' : 'Someone');
}

/** @param {Body} body */
const textOf = (body) => body.content.flatMap((part) => part.text ?? []).join('\n\n');

/**
 * @param {Body} body
 * @param {Child} [caption]
 */
const pictures = (body, caption) => body.content.map((part) => part.type === 'image' && h('figure', {},
  part.content ? media('image', part.content, part) : h('p.dim', {}, 'A picture that was not kept'), caption && h('figcaption.dim.line', {}, caption)));

/**
 * Returns the node of a call. If the gateway has not noted it, only the model's word for it is known.
 * @param {Part} call
 * @param {Body} [result]
 */
function nodeOf(call, result) {
  const named = String(result?.nodeId ?? call.nodeId ?? call.arguments?.node ?? '');
  return { named, node: nodeAt(named, result?.timestamp ?? Infinity) };
}

/**
 * @param {Part} call
 * @param {Body | undefined} result
 * @param {boolean} running
 */
function toolCall(call, result, running) {
  const { named, node } = nodeOf(call, result);
  const tool = (call.name ?? '').replace(/^node_/, '');
  const command = node?.commands.find((name) => name.replace(/[^\w-]/g, '_') === tool) ?? tool;
  const where = node ? fitted(nameOf(node)) : named && fitted(named);
  const [word, tone] = !result ? [running ? 'running' : 'no result', ''] : result.isError ? ['failed', 'bad'] : ['done', 'good'];
  const text = result ? textOf(result) : '';
  return h('div.tool', { class: tone },
    h('details', {},
      h('summary', {}, h('span.badge', { class: tone }, word), ' ', h('code', {}, foreign(command)), where && [' on ', where]),
      call.arguments && h('pre', {}, plainLines(JSON.stringify(call.arguments))),
      text && h('pre', {}, plainLines(text))),
    result?.isError && h('p.problem', {}, foreign(text.slice(0, MAX_ERROR))),
    result && pictures(result, where && ['From', where]));
}

/**
 * @param {string} key
 * @param {boolean} mine
 * @param {Child} head
 * @param {...Child} content
 */
export const bubble = (key, mine, head, ...content) => h('article.message', { key, class: mine && 'mine' }, h('div.line.who', {}, head), h('div.bubble', {}, content));

/** @param {string} text */
export const typed = (text) => text && h('p.typed', { dir: 'auto' }, plainLines(text));

/** @param {Message} message */
const question = ({ id, speaker, body }) => bubble(`question ${id}`, isThisBrowser(speaker), [speakerName(speaker, body.timestamp), timeOfDay(body.timestamp)], typed(textOf(body)), pictures(body));

/**
 * One step of an answer: what the agent said, and the calls that it made then.
 * @param {Message} message
 * @param {Body[]} results
 */
function step({ id, body, markdown: elements }, results) {
  const calls = body.content.filter((part) => part.type === 'toolCall');
  return [
    elements && h('div.markdown', { dir: 'auto' }, markdown(elements)),
    pictures(body),
    calls.map((call, i) => toolCall(call, results[i], id === undefined)),
    body.errorMessage && problem(body.errorMessage),
    body.stopReason === 'aborted' && h('p.dim', {}, 'Stopped'),
  ];
}

/**
 * Shows all that answers a question as one message, which is the same element while it is written and once it is stored.
 * @param {Message[]} messages
 * @param {Child} progress
 */
function answer(messages, progress) {
  /** @type {{message?: Message, results: Body[]}[]} */
  const steps = [];
  for (const message of messages) {
    if (message.body.role !== 'toolResult') steps.push({ message, results: [] });
    else if (steps.length > 0) steps[steps.length - 1].results.push(message.body);
    else steps.push({ results: [message.body] }); // Its call is among the older messages.
  }
  const { turn, speaker, body } = messages[0];
  const stored = messages.findLast((message) => message.id !== undefined);
  const who = body.stopReason === 'injected' ? [speakerName(speaker, body.timestamp), h('span', {}, 'as the agent')] : h('strong', {}, 'Agent');
  return bubble(`answer ${turn}`, false, [who, stored && timeOfDay(stored.body.timestamp)],
    steps.map(({ message, results }) => (message ? step(message, results) : results.map((result) => toolCall({ type: 'toolCall', name: result.toolName }, result, false)))),
    progress);
}

/**
 * Shows stored messages, and each run after its question.
 * @param {Message[]} stored
 * @param {Run[]} runs
 * @param {(run: Run) => Child} progressOf
 */
export function conversation(stored, runs, progressOf) {
  /** @type {Message[][]} Each is a question, or all of one answer. */
  const groups = [];
  for (const message of [...stored, ...runs.flatMap((run) => run.messages)].sort((a, b) => a.turn - b.turn)) {
    const last = groups.at(-1);
    if (last && last[0].turn === message.turn && last[0].body.role !== 'user' && message.body.role !== 'user') last.push(message);
    else groups.push([message]);
  }
  return groups.map((group) => {
    if (group[0].body.role === 'user') return question(group[0]);
    const run = runs.find(({ messages }) => group.includes(messages[0]));
    return answer(group, run && progressOf(run));
  });
}
