// JSON whose numbers keep every digit. JSON.parse alone makes 9007199254740993 end in 2.

/** @type {((text: string) => object) | undefined} Older browsers lack it. */
const rawJSON = /** @type {any} */ (JSON).rawJSON;

/**
 * Parses JSON. A number that JavaScript would write differently becomes an object
 * that JSON.stringify writes as the original text.
 * @param {string} text
 * @returns {any}
 */
export function parseExact(text) {
  if (!rawJSON) return JSON.parse(text);
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const keepDigits = (_, value, { source } = {}) => (typeof value === 'number' && source && source !== String(value) ? rawJSON(source) : value);
  return JSON.parse(text, keepDigits);
}

/**
 * Reports whether parseExact may have rounded an integer in value, as in an older browser.
 * @param {unknown} value
 * @returns {boolean}
 */
export function mayBeRounded(value) {
  if (rawJSON) return false;
  if (typeof value === 'number') return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return typeof value === 'object' && value !== null && Object.values(value).some(mayBeRounded);
}
