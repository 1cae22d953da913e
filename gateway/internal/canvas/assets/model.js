// A surface's data: Maps within Maps, addressed by paths such as /user/name.

/** @typedef {{path?: string, literalString?: string, literalNumber?: number, literalBoolean?: boolean, literalArray?: string[]}} Bound */
/** @typedef {{key: string, valueString?: string, valueNumber?: number, valueBoolean?: boolean, valueMap?: Entry[]}} Entry */

/**
 * @param {Entry[]} entries
 * @returns {Map<string, unknown>}
 */
export const fromEntries = (entries) => new Map(entries.map((entry) =>
  [entry.key, entry.valueMap ? fromEntries(entry.valueMap) : entry.valueString ?? entry.valueNumber ?? entry.valueBoolean]));

/**
 * Returns a value as JSON can hold it.
 * @param {unknown} value
 * @returns {unknown}
 */
export const plain = (value) => (value instanceof Map ? Object.fromEntries([...value].map(([key, inner]) => [key, plain(inner)])) : value);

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
   * Within a list's item, a path is tried there first. Agents write such paths
   * both with and without the leading slash.
   * @param {string} path
   */
  #steps(path) {
    const steps = path.split('/').filter((step) => step !== '' && step !== '.');
    const relative = [...this.base, ...steps];
    return path.startsWith('/') && this.#at(relative) === undefined ? steps : relative;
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
    const last = steps.pop() ?? '';
    steps.reduce((map, step) => {
      if (!(map.get(step) instanceof Map)) map.set(step, new Map());
      return /** @type {Map<string, unknown>} */ (map.get(step));
    }, this.root).set(last, value);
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

  /** @param {string} path Returns a Scope for each item of the list there. */
  items(path) {
    const steps = this.#steps(path);
    const list = this.#at(steps);
    return list instanceof Map ? [...list.keys()].map((key) => new Scope(this.root, [...steps, key])) : [];
  }
}
