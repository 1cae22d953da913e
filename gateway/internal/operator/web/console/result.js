// What a command has answered, in a form that is fit to show and bounded in size.

import { ROUNDS } from './form.js';
import { mayBeRounded } from './json.js';
import { media, plainLines, problem } from './parts.js';
import { h } from './render.js';
import { counted, isObject } from './text.js';

/**
 * @typedef {{kind: 'image' | 'video', base64: string}} Medium
 * @typedef {{text: string, cut: number, stderr?: boolean}} Excerpt `cut` counts the characters that are left out.
 * @typedef {{verdict: string, tone: 'good' | 'warn' | 'bad', note?: string, media?: Medium[], excerpts?: Excerpt[]}} Result
 */

const MAX_MEDIA = 8;
/** How the files start whose formats the gateway takes. */
const IMAGE = /^(\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF.{4}WEBP)/s;
const VIDEO = /^.{4}ftyp(iso|mp4|avc1|M4V|qt)/s;

/** @param {string} bytes A file's first, one in each character. */
export function kindOfBytes(bytes) {
  if (IMAGE.test(bytes)) return 'image';
  return VIDEO.test(bytes) ? 'video' : undefined;
}

/** @param {unknown} value */
function kindOfBase64(value) {
  const start = typeof value === 'string' && value.match(/^\s*([A-Za-z\d+/]{32})/)?.[1];
  return start ? kindOfBytes(atob(start)) : undefined;
}

/**
 * @param {string} text
 * @param {number} limit
 * @returns {Excerpt}
 */
const excerpt = (text, limit) => ({ text: plainLines(text.slice(0, limit)), cut: Math.max(0, text.length - limit) });

/**
 * @param {Record<string, any>} run A node's answer to system.run.
 * @param {number} limit
 * @returns {Result}
 */
function programResult(run, limit) {
  const [stdout, stderr, error] = [run.stdout, run.stderr, run.error].map((text) => (typeof text === 'string' ? text : ''));
  const cutByNode = run.truncated ?? [stdout, stderr].some((text) => text.trimEnd().endsWith('... (truncated)'));
  const failed = Boolean(run.timedOut || (run.exitCode ?? !run.success));
  const exit = typeof run.exitCode === 'number' ? `exit status ${run.exitCode}` : 'failed';
  const failure = run.timedOut ? 'timed out' : exit;
  return {
    verdict: failed ? failure : 'done',
    tone: failed ? 'bad' : 'good',
    note: [error.slice(0, 500), cutByNode && 'The node has cut this output short.'].filter(Boolean).join(' '),
    excerpts: [excerpt(stdout, limit), { ...excerpt(stderr, limit), stderr: true }],
  };
}

/**
 * @param {string} command
 * @param {unknown} payload
 * @param {number} limit The most characters to keep.
 * @returns {Result}
 */
export function resultOf(command, payload, limit) {
  if (command === 'system.run' && isObject(payload) && ('exitCode' in payload || 'success' in payload)) return programResult(payload, limit);
  /** @type {Medium[]} */
  const found = [];
  const json = JSON.stringify(payload ?? null, (_, value) => {
    const kind = found.length < MAX_MEDIA && kindOfBase64(value);
    if (!kind) return value;
    found.push({ kind, base64: value });
    return `(the ${kind} above)`;
  }, 2);
  const onlyText = found.length === 0 && isObject(payload) && Object.keys(payload).length === 1 && payload.text;
  return {
    verdict: 'done',
    tone: 'good',
    note: mayBeRounded(payload) ? ROUNDS : '',
    media: found,
    excerpts: json === 'null' ? [] : [excerpt(typeof onlyText === 'string' ? onlyText : json, limit)],
  };
}

/**
 * @param {{message: string, details?: {reason?: string, confirmed?: boolean}}} error
 * @returns {Result}
 */
export function failureOf({ message, details }) {
  if (details?.reason === 'not-started') return { verdict: 'not started', tone: 'warn' };
  if (details?.reason !== 'cancelled') return { verdict: 'failed', tone: 'bad', note: message };
  return { verdict: details.confirmed ? 'stopped' : 'stop not confirmed', tone: 'warn', note: message };
}

/** @param {Result | undefined} result */
export const verdictBadge = (result) => h('span.badge', { class: result?.tone }, result?.verdict ?? 'running…');

/** @param {Excerpt} shown */
const excerptView = ({ text, cut, stderr }) => text && [
  h('pre', { tabindex: 0, class: stderr && 'stderr' }, text),
  cut > 0 && h('p.caution', {}, `Cut here: ${counted(cut, 'more character')} not shown. The command line gives all of it.`),
];

/** @param {Result} result */
export function resultView({ tone, note = '', media: found = [], excerpts = [] }) {
  const texts = excerpts.map(excerptView);
  return [
    tone === 'bad' ? problem(note) : note && h('p.caution', {}, h('bdi', {}, plainLines(note))),
    found.map((medium) => media(medium.kind, medium.base64, medium)),
    found.length > 0 && texts.length > 0 ? h('details', {}, h('summary.dim', {}, 'The rest of the answer'), texts) : texts,
  ];
}
