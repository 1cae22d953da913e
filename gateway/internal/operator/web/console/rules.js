// The rules: what each does, what has become of it, and a way to try it.

import { copyable } from './copy.js';
import { parseExact } from './json.js';
import { action, remember } from './live.js';
import { troubleWith } from './overview.js';
import { bound, code, empty, facts, fitted, foreign, nodeLink, pageHead, plainLines, problem, timeAgo, timeOfDay, whileBusy } from './parts.js';
import { nodePicker, picked } from './picker.js';
import { h } from './render.js';
import { queried, setQuery } from './route.js';
import { splitTarget, stepInWords, triggerInWords } from './rulewords.js';
import { gateway, queryFor, state } from './state.js';
import { counted } from './text.js';

/**
 * @typedef {import('./types.js').Rule} Rule
 * @typedef {import('./types.js').Outcome} Outcome
 */

const EXAMPLE = `{ rules: [{
  name: "doorbell",
  on: "porch:doorbell",
  cooldown: "10s",
  do: [
    { invoke: "porch:camera.snap" },
    { webhook: "https://ntfy.example/door" },
  ],
}] }`;

/** What became of the triggers that fired nothing. */
const UNFIRED = { stale: 'too old', inCooldown: 'in the cooldown', superseded: 'overtaken by a newer one', conditionErrors: 'failed the condition with an error' };

/** @type {Record<string, [string, string]>} The badge's class and word for each status. */
const STATUSES = { ok: ['good', 'worked'], failed: ['bad', 'failed'], skipped: ['', 'skipped'] };

export function rulesView() {
  const { rules } = state.house;
  const howToEdit = ['Rules are the list ', code('rules'), ' in the gateway\'s ', code('config.json'), ', and ', code('nodegate reload'), ' applies them.'];
  if (rules.length > 0) return [pageHead('Rules'), rules.map(ruleCard), h('p.dim', {}, howToEdit, ' Counts begin when the gateway starts or a rule changes.')];
  return [pageHead('Rules'), h('div.card', {},
    empty('There are no rules yet', 'A rule does something when a node reports a reading, when a node comes or goes, or at a time of day. ', howToEdit),
    copyable('This one posts a photo when the doorbell rings', EXAMPLE))];
}

/** @param {Rule} rule */
function ruleCard(rule) {
  const { name, last, conditionError, nextAtMs } = rule;
  const trying = queried('try') === name;
  return h('article.card.rule', { key: name },
    h('div.line', {}, h('h2.line', {}, fitted(name)),
      troubleWith(rule) && h('span.badge.warn', {}, 'in trouble'),
      rule.running > 0 && state.connection === 'live' && h('span.badge.good', {}, 'running'),
      h('button.small.aside', { 'aria-expanded': String(trying), onclick: () => setQuery({ try: trying ? undefined : name }) }, 'Try it')),
    facts(
      ['When', triggerInWords(rule)],
      ['Then', h('ol.steps', { class: rule.steps.length === 1 && 'single' }, rule.steps.map((step) => h('li', {}, stepInWords(step))))],
      ['Next', nextAtMs ? [timeOfDay(nextAtMs), ', ', timeAgo(nextAtMs)] : ''],
      ['Last', last ? outcomeLine(last) : 'It has not fired since the gateway started.'],
      ['So far', countsInWords(rule.counts)]),
    last && failure(last),
    conditionError && h('p.caution', {}, 'The condition failed ', timeAgo(conditionError.atMs), forNode(conditionError), ': ', foreign(conditionError.error ?? '')),
    rule.warnings.map((warning) => h('p.caution', {}, foreign(warning))),
    trying && trial(rule));
}

/** @param {Record<string, number>} counts */
function countsInWords(counts) {
  return [
    counts.fired > 0 && `Fired ${counted(counts.fired, 'time')}`,
    counts.failed > 0 && `${counts.failed.toLocaleString('en')} failed`,
    ...Object.entries(UNFIRED).map(([kind, words]) => counts[kind] > 0 && `${counted(counts[kind], 'trigger')} ${words}`),
  ].filter(Boolean).join(' · ');
}

/** @param {Outcome} outcome */
function forNode({ node, nodeId = '' }) {
  if (state.house.nodes.has(nodeId)) return [' for ', nodeLink(nodeId)];
  return node && [' for ', foreign(node)];
}

/** @param {Outcome} outcome */
function outcomeLine(outcome) {
  const [tone, word] = STATUSES[outcome.status];
  const took = outcome.durationMs < 1000 ? `${outcome.durationMs} ms` : `${(outcome.durationMs / 1000).toFixed(1)} s`;
  return [h('span.badge', { class: tone }, word), ' ', timeAgo(outcome.atMs), forNode(outcome),
    outcome.status === 'skipped' ? '. The condition is false for that value, so no step ran.' : `, in ${took}`];
}

/** @param {Outcome} outcome */
const failure = ({ error, detail }) => [error && h('p.problem', {}, foreign(error)), detail && h('pre', { tabindex: 0 }, plainLines(detail))];

/**
 * Returns the nodes of which a trial must choose one, or nothing if the rule leaves no choice.
 * @param {Rule} rule
 */
function candidatesFor({ on }) {
  if (!on) return undefined;
  const [who, what] = splitTarget(on);
  if (who.startsWith('@')) return state.house.sorted.filter((node) => node.tags.includes(who.slice(1).toLowerCase()));
  return who === '*' && what !== 'node.pending' ? state.house.sorted : undefined;
}

/** @param {string} text */
function valueFrom(text) {
  try {
    return text.trim() ? parseExact(text) : undefined;
  } catch (error) {
    throw new Error('The value is not JSON. Write it as 21.5, "open" or {"celsius": 31}.', { cause: error });
  }
}

/** @param {Rule} rule */
function trial(rule) {
  const draft = remember(`trial ${rule.name}`, () => ({ node: '', value: '', outcome: /** @type {Outcome | undefined} */ (undefined) }));
  const candidates = candidatesFor(rule);
  const work = action(`trial ${rule.name}`);
  const onsubmit = work.handler(async () => {
    draft.outcome = undefined;
    const typed = candidates ? draft.node.trim() : '';
    if (candidates && candidates.length > 1 && !typed) throw new Error(`This rule covers ${counted(candidates.length, 'node')}. Choose one.`);
    const node = picked(state.house.sorted, typed);
    draft.outcome = await gateway.call('rules.run', { name: rule.name, node: node ? queryFor(node) : typed, value: valueFrom(draft.value) });
  });
  return h('form.stack.trial', { onsubmit },
    h('p.dim', {}, 'This really runs the steps.', rule.if && ' The condition is asked only if you give a value.'),
    h('div.columns', {},
      candidates && nodePicker('trial-nodes', 'As if it came from', draft, candidates),
      rule.on && h('label.field', {}, h('span.dim', {}, 'With this value, as JSON (optional)'),
        h('input', { name: 'value', placeholder: '{"celsius": 31}', autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...bound(draft, 'value') }))),
    h('div.row', {}, h('button.primary', whileBusy(work), work.busy ? 'Running…' : 'Run the steps'), h('p', { role: 'status' }, draft.outcome && outcomeLine(draft.outcome))),
    problem(work.problem),
    draft.outcome && draft.outcome.atMs !== rule.last?.atMs && failure(draft.outcome));
}
