// A surface's data: Maps within Maps, addressed by paths such as /user/name,
// user.name or users[0].name.

/** @typedef {{path?: string, literalString?: string, literalNumber?: number, literalBoolean?: boolean, literalArray?: string[]}} Bound */
/** @typedef {{key: string, valueString?: string, valueNumber?: number, valueBoolean?: boolean, valueMap?: Entry[]}} Entry */

/** A JSON array. Its keys are its indexes, so that paths treat it as any other Map. */
class List extends Map {}

/** @param {string} path */
const stepsOf = (path) => path.replace(/\[(\d+)\]/g, '/$1').split(/[/.]/).filter(Boolean);

/**
 * @param {unknown} value
 * @returns {unknown}
 */
function fromJSON(value) {
  if (typeof value !== 'object' || value === null || value instanceof Map) return value;
  const map = Array.isArray(value) ? new List() : new Map();
  for (const [key, inner] of Object.entries(value)) map.set(key, fromJSON(inner));
  return map;
}

/**
 * An entry has no way to hold a list, so agents put JSON into valueString.
 * @param {Entry} entry
 */
function valueOf(entry) {
  if (entry.valueMap) return fromEntries(entry.valueMap);
  const value = entry.valueString ?? entry.valueNumber ?? entry.valueBoolean;
  if (typeof value !== 'string' || !/^\s*[[{]/.test(value)) return fromJSON(value);
  try {
    return fromJSON(JSON.parse(value));
  } catch {
    return value; // It only begins like JSON.
  }
}

/**
 * Returns the value that entries make. Each key is a path, and "." is the value itself.
 * @param {Entry[]} entries
 * @returns {unknown}
 */
export function fromEntries(entries) {
  const whole = entries.find((entry) => entry.key === '.');
  if (whole) return valueOf(whole);
  const scope = new Scope(new Map());
  for (const entry of entries) scope.set(String(entry.key), valueOf(entry));
  return scope.root;
}

/**
 * Returns a value as JSON can hold it.
 * @param {unknown} value
 * @returns {unknown}
 */
export function plain(value) {
  if (value instanceof List) return [...value.values()].map(plain);
  if (value instanceof Map) return Object.fromEntries([...value].map(([key, inner]) => [key, plain(inner)]));
  return value;
}

/** The data as seen from one place in it: the root, or one item of a list. */
export class Scope {
  /**
   * @param {Map<string, unknown>} root
   * @param {string[]} [base]
   */
  constructor(root, base = []) {
    this.root = root;
    this.base = base;
  }

  /**
   * Within a list's item, a path is tried there first. Agents write such paths with
   * and without the leading slash, and may call the item /item, /text or /label.
   * @param {string} path
   */
  #steps(path) {
    const steps = stepsOf(path);
    const relative = [...this.base, ...steps];
    if (this.#at(relative) !== undefined) return relative;
    const inItem = [...this.base, ...steps.slice(1)];
    const namesItem = this.base.length > 0 && /^\.?\/(item|text|label)\b/.test(path);
    if (namesItem && this.#at(steps) === undefined && this.#at(inItem) !== undefined) return inItem;
    return path.startsWith('/') ? steps : relative;
  }

  /** @param {string[]} steps */
  #at(steps) {
    return steps.reduce((/** @type {unknown} */ value, step) => (value instanceof Map ? value.get(step) : undefined), this.root);
  }

  /**
   * @param {string} path
   * @param {unknown} value
   */
  set(path, value) {
    const steps = this.#steps(path);
    const last = steps.pop();
    if (last === undefined) return;
    let map = this.root;
    for (const step of steps) {
      if (!(map.get(step) instanceof Map)) map.set(step, new Map());
      map = /** @type {Map<string, unknown>} */ (map.get(step));
    }
    map.set(last, fromJSON(value));
  }

  /**
   * Puts the contents of a dataModelUpdate in the place of what is at its path.
   * @param {string} path
   * @param {Entry[]} contents
   */
  replace(path, contents) {
    const value = fromEntries(contents);
    if (stepsOf(path).length > 0) {
      this.set(path, value);
      return;
    }
    if (!(value instanceof Map)) throw new Error('the root of the data must be an object');
    this.root.clear();
    for (const [key, inner] of value) this.root.set(key, inner);
  }

  /**
   * A value with both a path and a literal starts that path off with the literal.
   * @param {Bound | string | undefined} bound
   * @returns {any}
   */
  read(bound) {
    if (typeof bound !== 'object' || bound === null) return bound;
    const literal = bound.literalString ?? bound.literalNumber ?? bound.literalBoolean ?? bound.literalArray;
    if (bound.path === undefined) return literal;
    if (literal !== undefined && this.#at(this.#steps(bound.path)) === undefined) this.set(bound.path, literal);
    return this.#at(this.#steps(bound.path));
  }

  /** @param {string} path Returns the steps to each item of the list there. */
  itemPaths(path) {
    const steps = this.#steps(path);
    const list = this.#at(steps);
    return list instanceof Map ? [...list.keys()].map((key) => [...steps, key]) : [];
  }
}
