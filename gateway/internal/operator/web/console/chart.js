// A chart of one number over time: its mean as a line, in a band from its minimum to its maximum.

import { DAY } from './history.js';
import { remember } from './live.js';
import { foreign, plain } from './parts.js';
import { h } from './render.js';
import { unitOf } from './text.js';

/**
 * @typedef {import('./history.js').Point} Point
 * @typedef {import('./history.js').Range} Range
 */

/** The picture is stretched to fit, and its labels are outside it, so that they keep their size. */
const SIZE = 1000;

const timeFormat = (/** @type {Intl.DateTimeFormatOptions} */ options) => new Intl.DateTimeFormat(undefined, options);
const CLOCK = timeFormat({ timeStyle: 'short' });
const MOMENT = timeFormat({ weekday: 'short', hour: 'numeric', minute: '2-digit' });
const DATE = timeFormat({ dateStyle: 'medium' });

/** @type {Record<string, {format: Intl.DateTimeFormat, nth: (start: Date, n: number) => number}>} Where the time axis has marks. */
const TIME_MARKS = {
  hour: { format: CLOCK, nth: (start, n) => start.setMinutes(15 * n, 0, 0) },
  day: { format: CLOCK, nth: (start, n) => start.setHours(6 * n, 0, 0, 0) },
  week: { format: timeFormat({ weekday: 'short' }), nth: (start, n) => start.setHours(24 * n, 0, 0, 0) },
  year: { format: timeFormat({ month: 'short' }), nth: (start, n) => new Date(start.getFullYear(), 2 * n).getTime() },
};

/**
 * @param {number} number
 * @param {number} digits The most after the point, unless the number is tiny.
 */
function written(number, digits) {
  const size = Math.abs(number);
  if (size >= 1e15 || (size > 0 && size < 1e-6)) return number.toExponential(2);
  return number.toLocaleString('en', size < 1 ? { maximumSignificantDigits: digits + 1 } : { maximumFractionDigits: digits });
}

/**
 * Returns a few round numbers, the first at most min and the last at least max.
 * @param {number} min
 * @param {number} max
 */
function valueMarks(min, max) {
  const third = Math.max(max / 3 - min / 3, Math.abs(max) / 1e6) || 1;
  const rough = min === max ? Math.abs(max) / 10 || 1 : third;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const margin = Number(min === max);
  const [first, last] = [Math.floor(min / step) - margin, Math.ceil(max / step) + margin];
  if (!Number.isFinite(first * step + last * step) || first === last) return [min, max];
  return Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
}

/**
 * Splits points where some are missing. For a node that reports less often than the intervals are long, that takes a
 * longer pause than its usual one.
 * @param {Point[]} points
 * @param {number} everyMs
 */
function unbrokenRuns(points, everyMs) {
  const pauses = points.slice(1).map((point, i) => point.atMs - points[i].atMs).sort((a, b) => a - b);
  const usual = pauses.length >= 4 ? pauses[Math.floor(0.75 * (pauses.length - 1))] : everyMs;
  /** @type {Point[][]} */
  const runs = [];
  points.forEach((point, i) => {
    if (i === 0 || point.atMs - points[i - 1].atMs > 1.5 * usual) runs.push([]);
    runs[runs.length - 1].push(point);
  });
  return runs;
}

/**
 * @param {Point[]} points
 * @param {Point | undefined} pointed
 * @param {string} field
 * @param {Range} range
 */
function caption(points, pointed, field, range) {
  const unit = unitOf(field.split('.').at(-1) ?? '');
  const amount = (/** @type {number} */ number) => `${written(number, 2)}${unit && ` ${unit}`}`;
  const spread = (/** @type {number} */ min, /** @type {number} */ max) => (min === max ? amount(max) : `${written(min, 2)} to ${amount(max)}`);
  if (!pointed) return spread(Math.min(...points.map(({ min }) => min)), Math.max(...points.map(({ max }) => max)));
  const { atMs, min, mean, max } = pointed;
  return `${(range.everyMs < DAY ? MOMENT : DATE).format(atMs)}: ${amount(mean)}${min < max ? ` (${spread(min, max)})` : ''}`;
}

/**
 * Returns the props that let the pointer and the arrow keys pick a point.
 * @param {{key: string, atMs: number}} pointer
 * @param {string} key
 * @param {Point[]} points
 * @param {(share: number) => number} timeAt
 */
function picking(pointer, key, points, timeAt) {
  const pick = (/** @type {Point} */ { atMs }) => Object.assign(pointer, { key, atMs });
  const release = () => { pointer.key = ''; };
  const onpointermove = (/** @type {PointerEvent} */ event) => {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    const atMs = timeAt((event.clientX - left) / width);
    pick(points.reduce((a, b) => (Math.abs(b.atMs - atMs) < Math.abs(a.atMs - atMs) ? b : a)));
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.altKey || (event.key !== 'ArrowLeft' && event.key !== 'ArrowRight')) return;
    const at = pointer.key === key ? points.findIndex(({ atMs }) => atMs === pointer.atMs) : -1;
    pick(at < 0 ? points[points.length - 1] : points[at + (event.key === 'ArrowLeft' ? -1 : 1)] ?? points[at]);
  };
  return { tabindex: 0, onpointermove, onpointerdown: onpointermove, onpointerleave: release, onblur: release, onkeydown };
}

/**
 * @param {string} reading
 * @param {string} field
 * @param {Point[]} points At least one, the oldest first.
 * @param {Range} range
 * @param {number} endMs
 */
export function chart(reading, field, points, range, endMs) {
  const key = JSON.stringify([reading, field]);
  const pointer = remember('chart pointer', () => ({ key: '', atMs: 0 }));
  const pointed = pointer.key === key ? points.find(({ atMs }) => atMs === pointer.atMs) : undefined;

  const startMs = endMs - range.spanMs;
  const values = valueMarks(Math.min(...points.map(({ min }) => min)), Math.max(...points.map(({ max }) => max)));
  const [low, high] = [values[0], values[values.length - 1]];
  const x = (/** @type {number} */ atMs) => Math.round((SIZE * (atMs - startMs)) / range.spanMs);
  const y = (/** @type {number} */ value) => Math.round(SIZE * ((high / 2 - value / 2) / (high / 2 - low / 2) || 0)); // Halves cannot overflow.
  const path = (/** @type {Point[]} */ run, /** @type {'min' | 'mean' | 'max'} */ part) => run.map((point) => `${x(point.atMs)},${y(point[part])}`).join(' ');
  const runs = unbrokenRuns(points, range.everyMs);
  const { format, nth } = TIME_MARKS[range.name];
  const times = Array.from({ length: 13 }, (_, n) => nth(new Date(startMs), n)).filter((atMs) => x(atMs) > 0.03 * SIZE && x(atMs) < 0.95 * SIZE);
  const percent = (/** @type {number} */ place) => `${(100 * place) / SIZE}%`;
  const labels = values.map((value) => written(value, 6));
  const words = caption(points, pointed, field, range);

  return h('figure.chart', { key: field },
    h('figcaption.line.dim', {}, !pointed && h('span.clipped.grow', {}, foreign(field)), h('span.aside.clipped', { 'aria-live': pointed && 'polite' }, words)),
    h('div.values', { 'aria-hidden': 'true' }, labels.toReversed().map((label) => h('span', {}, label))),
    h('div.plot', { role: 'img', 'aria-label': plain(`${reading} ${field}: ${words}`), ...picking(pointer, key, points, (share) => startMs + share * range.spanMs) },
      h('svg', { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: 'none' },
        h('path.grid', { d: values.map((value) => `M0,${y(value)}H${SIZE}`).join('') }),
        h('path.band', { d: runs.map((run) => `M${path(run, 'max')} ${path(run.toReversed(), 'min')}Z`).join('') }),
        h('path.mean', { d: runs.map((run) => `M${path(run, 'mean')}`).join('') }),
        h('path.dots', { d: runs.filter((run) => x(run[run.length - 1].atMs) - x(run[0].atMs) < 5).map((run) => `M${path([run[0]], 'mean')}h0`).join('') }),
        pointed && [h('path.cursor', { d: `M${x(pointed.atMs)},0V${SIZE}` }), h('path.dots', { d: `M${path([pointed], 'mean')}h0` })])),
    h('div.times', { 'aria-hidden': 'true' }, times.map((atMs) => h('span', { style: { left: percent(x(atMs)) } }, format.format(atMs)))));
}
