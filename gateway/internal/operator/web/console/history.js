// Loads the stored values of one reading, and keeps them current by asking only for their end.

import { load } from './live.js';
import { gateway, queryFor, state } from './state.js';
import { isObject, numberOf } from './text.js';

/**
 * @typedef {import('./types.js').Node} Node
 * @typedef {import('./types.js').Latest} Latest
 * @typedef {{name: string, label: string, spanMs: number, everyMs: number}} Range
 * @typedef {{atMs: number, min: number, mean: number, max: number}} Point
 * @typedef {{atMs: number, count: number, points: Map<string, Point>}} Interval Its points are by field.
 * @typedef {{atMs: number, value: unknown}} Value
 * @typedef {{intervals: Interval[], values: Value[], basis: string}} History
 */

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** @type {Range[]} */
export const RANGES = [
  { name: 'hour', label: 'Hour', spanMs: HOUR, everyMs: MINUTE },
  { name: 'day', label: 'Day', spanMs: DAY, everyMs: 10 * MINUTE },
  { name: 'week', label: 'Week', spanMs: 7 * DAY, everyMs: HOUR },
  { name: 'year', label: 'Year', spanMs: 365 * DAY, everyMs: DAY },
];

const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();

/**
 * @param {object} params Those of readings.history.
 * @returns {Promise<any[]>} The rows of all its pages.
 */
async function allRows(params) {
  let rows = /** @type {any[]} */ ([]);
  let page;
  do {
    page = await gateway.call('readings.history', { ...params, timeZone, after: page?.next });
    rows = rows.concat(page.readings);
  } while (page.more);
  return rows;
}

/**
 * Finds each {min, mean, max} in an interval's value.
 * @param {unknown} value
 * @param {number} atMs
 * @param {string[]} path
 * @returns {[string, Point][]}
 */
function pointsIn(value, atMs, path = []) {
  if (!isObject(value)) return [];
  const [min, mean, max] = [value.min, value.mean, value.max].map(numberOf);
  if (!Number.isNaN(mean)) return [[path.join('.'), { atMs, min, mean, max }]];
  return Object.entries(value).flatMap(([name, inner]) => pointsIn(inner, atMs, [...path, name]));
}

/**
 * Returns the newest values. The gateway gives the oldest first, so the counts of ever shorter intervals tell where to start.
 * @param {object} whose
 * @param {{atMs: number, count: number}[]} intervals
 * @param {number} everyMs
 * @param {number} wanted
 * @returns {Promise<Value[]>}
 */
async function newestValues(whose, intervals, everyMs, wanted) {
  const SPARE = 200;
  let [count, sinceMs] = [0, 0];
  for (const interval of intervals.toReversed()) {
    if (count >= wanted) break;
    count += interval.count;
    sinceMs = interval.atMs;
  }
  if (count === 0) return [];
  if (count <= wanted + SPARE || everyMs <= 1000) return (await allRows({ ...whose, sinceMs })).slice(-wanted);
  const finerMs = everyMs > MINUTE ? Math.max(MINUTE, everyMs / 24) : 1000;
  return newestValues(whose, await allRows({ ...whose, sinceMs, everyMs: finerMs }), finerMs, wanted);
}

/**
 * Returns a reading's intervals, which may start before the range, and perhaps its newest values.
 * @param {Node} node
 * @param {Latest} latest
 * @param {Range} range
 * @param {(intervals: Interval[]) => number} wanted How many values to list.
 * @param {string} purpose Differs whenever wanted does.
 */
export function historyOf(node, latest, { spanMs, everyMs }, wanted, purpose) {
  const whose = { node: queryFor(node), name: latest.name };
  // While this stays the same, readings are only added at the end.
  const basis = `${node.createdAtMs} ${state.connections} ${state.house.erasures}`;
  const key = JSON.stringify(['history', node.nodeId, latest.name, spanMs, purpose]);
  return load(key, `${basis} ${latest.atMs} ${JSON.stringify(latest.value)}`, async (_, /** @type {History | undefined} */ old) => {
    const startMs = Date.now() - spanMs - everyMs;
    const known = old?.basis === basis ? old.intervals.filter(({ atMs }) => atMs >= startMs) : [];
    const sinceMs = known.pop()?.atMs ?? startMs;
    const rows = await allRows({ ...whose, sinceMs, everyMs });
    const intervals = [...known, ...rows.map(({ atMs, count, value }) => ({ atMs, count, points: new Map(pointsIn(value, atMs)) }))];
    return { basis, intervals, values: await newestValues(whose, intervals, everyMs, wanted(intervals)) };
  });
}
