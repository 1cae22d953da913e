// A rule's trigger and steps as sentences.

import { code, foreign } from './parts.js';
import { h } from './render.js';

/** @typedef {import('./render.js').Child} Child */

/** @param {string} target Of the form node:name. A node's id may have colons too. */
export function splitTarget(target) {
  const colon = target.lastIndexOf(':');
  return [target.slice(0, colon), target.slice(colon + 1)];
}

/** @param {number} ms */
function span(ms) {
  /** @type {[string, number][]} */
  const units = [['d', 86_400_000], ['h', 3_600_000], ['min', 60_000], ['s', 1000]];
  const [unit, size] = units.find(([, length]) => ms % length === 0) ?? ['ms', 1];
  return `${ms / size} ${unit}`;
}

/** @param {string} text */
const strong = (text) => h('strong', {}, foreign(text));

/** @type {Record<string, string>} */
const NAMED_SCHEDULES = { '@hourly': 'Every hour', '@daily': 'Every day', '@weekly': 'Every week', '@monthly': 'Every month', '@yearly': 'Every year' };

/** @param {string} schedule One that has no short wording is shown as it is written. */
function scheduleInWords(schedule) {
  if (Object.hasOwn(NAMED_SCHEDULES, schedule)) return NAMED_SCHEDULES[schedule];
  if (schedule.startsWith('@every ')) return `Every ${schedule.slice('@every '.length)}`;
  const [, minute, hour, days] = schedule.match(/^(\d+) (\d+) \* \* (\*|[a-z,-]+)$/i) ?? [];
  if (!days) return ['On the schedule ', code(schedule), ', by the gateway\'s clock'];
  return `${days === '*' ? 'Every day' : `On ${days}`} at ${hour}:${minute.padStart(2, '0')}, by the gateway's clock`;
}

/** @param {string} on */
function eventInWords(on) {
  const [who, what] = splitTarget(on);
  if (what === 'node.pending') return 'A request waits for approval';
  let subject = /** @type {Child} */ (strong(who));
  if (who === '*') subject = 'Any node';
  else if (who.startsWith('@')) subject = ['A node in ', strong(who)];
  if (what === 'node.online') return [subject, ' comes online'];
  if (what === 'node.offline') return [subject, ' goes offline'];
  return [subject, ' reports ', what === '*' ? 'anything' : code(what)];
}

/** @param {import('./types.js').Rule} rule */
export const triggerInWords = (rule) => [
  rule.on ? eventInWords(rule.on) : scheduleInWords(rule.schedule ?? ''),
  rule.if && [', and ', code(rule.if), rule.edge ? ' turns true' : ' is true'],
  rule.forMs ? `, and that lasts for ${span(rule.forMs)}` : '',
  rule.cooldownMs ? `, at most once in ${span(rule.cooldownMs)}` : '',
  '.',
];

/**
 * @param {string} step As rules.list gives it, such as "invoke porch:camera.snap".
 * @returns {Child}
 */
export function stepInWords(step) {
  const [, kind, rest] = /** @type {string[]} */ (step.match(/^(\S*) ?(.*)/s));
  switch (kind) {
    case 'invoke': {
      const [who, command] = splitTarget(rest);
      return ['Send ', code(command), ' to ', who === 'self' ? 'that node' : [who.startsWith('@') && 'each node in ', strong(who)], '.'];
    }
    case 'webhook': return ['Post to ', code(rest), '.'];
    case 'run': return ['Run ', code(rest), ' on the gateway.'];
    case 'agent': return ['Ask the agent', rest && [', which may call ', code(rest.replace(/^with /, ''))], '.'];
    default: return foreign(step);
  }
}
