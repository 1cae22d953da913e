// What a view needs beyond the house: things that it remembers, loads, follows or does. A view asks for them in each
// render, by a key of its own choice. Loads and streams last while some view goes on asking for them.

import { changed, state } from './state.js';

/** @type {Map<string, any>} */
const remembered = new Map();

/**
 * Returns an object that lasts as long as the page, such as a draft. Change it in place.
 * @template T
 * @param {string} key
 * @param {() => T} make
 * @returns {T}
 */
export function remember(key, make) {
  if (!remembered.has(key)) remembered.set(key, make());
  return remembered.get(key);
}

/** @typedef {{value: any, problem: string, busy: boolean, version: unknown, connections: number, stop: AbortController}} Work */

/** @type {Map<string, Work>} */
const works = new Map();
/** @type {Set<string>} */
const asked = new Set();

/** @param {string} key */
function workFor(key) {
  asked.add(key);
  const work = works.get(key) ?? { value: undefined, problem: '', busy: false, version: undefined, connections: 0, stop: new AbortController() };
  works.set(key, work);
  return work;
}

/**
 * @param {Work} work
 * @param {(signal: AbortSignal) => Promise<unknown>} run
 */
async function perform(work, run) {
  Object.assign(work, { busy: true, connections: state.connections });
  try {
    await run(work.stop.signal);
    work.problem = '';
  } catch (error) {
    work.problem = state.connection === 'live' ? /** @type {Error} */ (error).message : ''; // Otherwise the banner says it.
  }
  work.busy = false;
  changed();
}

/**
 * Returns what fetch has given. It fetches again when version changes and after a reconnect, one fetch at a time, and
 * keeps the old value meanwhile.
 * @template T
 * @param {string} key
 * @param {unknown} version
 * @param {(signal: AbortSignal, old: any) => Promise<T>} fetch It gets the old value, if there is one.
 * @returns {{value: T | undefined, problem: string, busy: boolean}}
 */
export function load(key, version, fetch) {
  const work = workFor(key);
  if (state.connection === 'live' && !work.busy && (work.version !== version || work.connections !== state.connections)) {
    work.version = version;
    perform(work, async (signal) => { work.value = await fetch(signal, work.value); });
  }
  return work;
}

/**
 * Runs a stream, and runs it anew after a reconnect. It shows something by calling set, with a new or a changed value.
 * @template T
 * @param {string} key
 * @param {(set: (value: T) => void, signal: AbortSignal, old: T | undefined) => Promise<unknown>} run It gets what an earlier run has set.
 * @returns {{value: T | undefined, problem: string, busy: boolean}}
 */
export function follow(key, run) {
  const RETRY_MS = 3000;
  const work = workFor(key);
  if (state.connection === 'live' && !work.busy && work.connections !== state.connections) {
    const set = (/** @type {T} */ value) => {
      Object.assign(work, { value, problem: '' });
      changed();
    };
    perform(work, (signal) => run(set, signal, work.value)).then(() => setTimeout(() => {
      if (!work.busy) work.connections = 0; // The gateway has ended it, as it does for a follower that is behind.
      changed();
    }, RETRY_MS));
  }
  return work;
}

/** Ends the loads and streams that no view has asked for since the last call. It follows each render. */
export function endUnasked() {
  for (const [key, work] of works) {
    if (asked.has(key)) continue;
    work.stop.abort();
    works.delete(key);
  }
  asked.clear();
}

/** Forgets everything, when the browser is signed out. */
export function forgetAll() {
  remembered.clear();
}

/** Something that the user asks for, which may fail. */
export class Action {
  busy = false;
  #problem = '';
  #connections = 0;

  /** Says why it last failed, until it is tried again or the gateway has been away and come back. */
  get problem() {
    return this.#connections === state.connections ? this.#problem : '';
  }

  /**
   * Returns a handler that does the work, unless it is being done. A double click counts once.
   * @param {() => Promise<unknown>} work
   */
  handler(work) {
    return async (/** @type {Event} */ event) => {
      if (event.type === 'submit') event.preventDefault();
      if (this.busy || (event instanceof MouseEvent && event.detail > 1)) return;
      this.busy = true;
      this.#problem = '';
      this.#connections = state.connections;
      try {
        await work();
      } catch (error) {
        this.#problem = /** @type {Error} */ (error).message;
      }
      this.busy = false;
      changed();
    };
  }
}

/** @param {string} key */
export const action = (key) => remember(`action ${key}`, () => new Action());
