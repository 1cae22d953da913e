// Wording for times, numbers and readings.

/**
 * @param {number} count
 * @param {string} noun Its plural must end in s.
 */
export const counted = (count, noun) => `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} ms */
export function roughly(ms) {
  const minutes = Math.max(1, Math.round(ms / 60_000));
  if (minutes < 120) return `${minutes} min`;
  return minutes < 48 * 60 ? `${Math.round(minutes / 60)} h` : `${Math.round(minutes / 1440)} days`;
}

/** @param {number} ms A time, which may be in the future. */
export function ago(ms) {
  const past = Date.now() - ms;
  if (Math.abs(past) < 60_000) return past < -5000 ? 'in under a minute' : 'just now';
  return past > 0 ? `${roughly(past)} ago` : `in ${roughly(-past)}`;
}

/** @param {number} ms Leaves out the date of a time that is today. */
export function clockTime(ms) {
  const at = new Date(ms);
  const today = at.toDateString() === new Date().toDateString();
  return at.toLocaleString(undefined, today ? { timeStyle: 'medium' } : { dateStyle: 'medium', timeStyle: 'short' });
}

/**
 * Reports whether a value is a JSON object, and not a number that parseExact has kept as text.
 * @param {any} value
 * @returns {value is Record<string, unknown>}
 */
export const isObject = (value) => typeof value === 'object' && value !== null && !Array.isArray(value) && !(/** @type {any} */ (JSON).isRawJSON?.(value));

/**
 * Returns a parsed JSON number as one to calculate with, and NaN for anything else.
 * @param {any} value
 */
export const numberOf = (value) => (typeof value === 'number' || /** @type {any} */ (JSON).isRawJSON?.(value) ? Number(JSON.stringify(value)) : NaN);

/** @type {Record<string, string>} The units that a field's name makes certain. */
const UNITS = { celsius: '°C', fahrenheit: '°F', percent: '%', lux: 'lx', watts: 'W', volts: 'V', hpa: 'hPa', ppm: 'ppm' };

/** @param {string} field */
export const unitOf = (field) => (Object.hasOwn(UNITS, field.toLowerCase()) ? UNITS[field.toLowerCase()] : '');

/**
 * Returns a reading's value on one line. One without a value is only something that happened.
 * @param {unknown} value
 * @returns {string}
 */
export function wordsFor(value) {
  if (value === null) return '';
  if (typeof value === 'string') return value;
  if (!isObject(value)) return JSON.stringify(value);
  return Object.entries(value).map(([field, inner]) => {
    const text = typeof inner === 'string' ? inner : JSON.stringify(inner);
    return unitOf(field) && !Number.isNaN(numberOf(inner)) ? `${text} ${unitOf(field)}` : `${field} ${text}`;
  }).join(' · ');
}
