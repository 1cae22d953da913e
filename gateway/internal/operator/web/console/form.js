// The form for a command's params, made from the catalogue's description or from the node's own JSON Schema.

import { mayBeRounded, parseExact } from './json.js';
import { bound, foreign, plain, problem } from './parts.js';
import { h } from './render.js';
import { isObject, numberOf } from './text.js';

/**
 * @typedef {{name: string, type: string, help: string, required?: boolean, enum?: string[], min?: number, max?: number}} Param
 * @typedef {{name: string, summary?: string, params: Param[], schema?: Record<string, any>, dangerous: boolean}} Command
 *
 * A Field's type is one of JSON Schema's, or "strings" for a list of words.
 * @typedef {{name: string, type: string, help: string, required: boolean, choices?: unknown[], min: number, max: number, usual?: unknown}} Field
 *
 * What the user has typed. Mistakes are shown once it is `checked`.
 * @typedef {{texts: Record<string, string>, json: string, asJSON: boolean, checked: boolean, refusal: string}} Draft
 */

export const ROUNDS = 'This browser rounds numbers above 9007199254740991. For every digit, use a newer one or "nodegate nodes invoke".';

/** A number as people type it, such as +3, 07 or .5. Its groups are the parts that JSON wants. */
const NUMBER = /^(?:\+|(-))?(?=\.?\d)0*(\d*)(\.\d+)?([eE][+-]?\d+)?$/;
/** The catalogue's params that may have several lines. */
const LONG_TEXTS = ['text', 'body', 'message', 'javaScript', 'jsonl'];
const ONE_LINE_TYPES = ['string', 'strings', 'number', 'integer'];

/** @returns {Draft} */
export const newDraft = () => ({ texts: Object.create(null), json: '', asJSON: false, checked: false, refusal: '' });

/**
 * @param {Command} command
 * @returns {Field[]}
 */
function fieldsOf({ params, schema }) {
  if (!schema) {
    return params.map(({ name, type, help, required = false, enum: choices, min, max }) =>
      ({ name, type, help, required, choices: type === 'boolean' ? [true, false] : choices, min: min ?? NaN, max: max ?? NaN }));
  }
  const properties = isObject(schema.properties) ? schema.properties : {};
  const required = Array.isArray(schema.required) ? schema.required.filter((name) => typeof name === 'string') : [];
  return [...new Set([...required, ...Object.keys(properties)])]
    .map((name) => schemaField(name, isObject(properties[name]) ? properties[name] : {}, required.includes(name)));
}

/**
 * A schema is a node's word, so each of its members may be anything.
 * @param {string} name
 * @param {Record<string, any>} schema
 * @param {boolean} required
 * @returns {Field}
 */
function schemaField(name, schema, required) {
  const types = [schema.type].flat().filter((type) => typeof type === 'string' && type !== 'null');
  const type = types.length === 1 ? types[0] : 'any';
  const listed = Array.isArray(schema.enum) ? schema.enum : undefined;
  return {
    name,
    required,
    type: type === 'array' && schema.items?.type === 'string' ? 'strings' : type,
    help: [schema.description, schema.title].find((text) => typeof text === 'string')?.slice(0, 300) ?? '',
    choices: listed ?? (type === 'boolean' ? [true, false] : undefined),
    min: numberOf(schema.minimum),
    max: numberOf(schema.maximum),
    usual: schema.default,
  };
}

/** @param {string} text */
function parseJSON(text) {
  try {
    return parseExact(text);
  } catch (error) {
    throw new Error(`This must be JSON: ${/** @type {Error} */ (error).message}`, { cause: error });
  }
}

/** @param {string} line Is split at spaces, but for those within quotes. */
function wordsOf(line) {
  const QUOTED = /"([^"]*)"|'([^']*)'/g;
  if (/["']/.test(line.replace(QUOTED, ''))) throw new Error('A quote is not closed.');
  return (line.match(/(?:"[^"]*"|'[^']*'|[^\s"'])+/g) ?? []).map((word) => word.replace(QUOTED, '$1$2'));
}

/**
 * @param {Field} field
 * @param {string} text
 */
function numberIn({ type, min, max }, text) {
  const [isNumber, sign = '', whole, fraction = '', exponent = ''] = text.match(NUMBER) ?? [];
  if (!isNumber) throw new Error('This must be a number, such as 3 or 0.5.');
  if (type === 'integer' && !Number.isInteger(Number(text))) throw new Error('This must be a whole number.');
  if (Number(text) < min) throw new Error(`This must be at least ${min}.`);
  if (Number(text) > max) throw new Error(`This must be at most ${max}.`);
  return parseExact(sign + (whole || '0') + fraction + exponent);
}

/**
 * Returns the value that a field's text stands for, or throws what is wrong with it.
 * @param {Field} field
 * @param {string} text
 */
function valueOf(field, text) {
  if (field.choices) return parseJSON(text);
  if (field.type === 'string') return text;
  if (field.type === 'number' || field.type === 'integer') return numberIn(field, text.trim());
  if (field.type === 'strings' && !/^\s*\[\s*["\]]/.test(text)) return wordsOf(text);
  return parseJSON(text);
}

/**
 * The reverse of valueOf.
 * @param {Field} field
 * @param {unknown} value
 */
const textOf = (field, value) => (field.type === 'string' && !field.choices && typeof value === 'string' ? value : JSON.stringify(value));

/**
 * @param {Field[]} fields
 * @param {Record<string, string>} texts
 * @returns {{params: object, mistakes: Map<string, string>}} The params lack the fields that are blank or wrong.
 */
function readFields(fields, texts) {
  const [members, mistakes] = [new Map(), new Map()];
  for (const field of fields) {
    const text = texts[field.name] ?? '';
    try {
      if (field.type === 'string' ? text : text.trim()) members.set(field.name, valueOf(field, text));
      else if (field.required) throw new Error('This is required.');
    } catch (error) {
      mistakes.set(field.name, /** @type {Error} */ (error).message);
    }
  }
  return { params: Object.fromEntries(members), mistakes };
}

/**
 * Returns the params to send. If a field is wrong, it returns nothing, and the form shows why.
 * @param {Command} command
 * @param {Draft} draft
 * @returns {unknown}
 */
export function checkedParams(command, draft) {
  const fields = fieldsOf(command);
  const { params, mistakes } = draft.asJSON || fields.length === 0
    ? { params: parseJSON(draft.json.trim() || '{}'), mistakes: new Map() }
    : readFields(fields, draft.texts);
  if (mayBeRounded(params)) throw new Error(ROUNDS);
  draft.checked = mistakes.size > 0;
  return draft.checked ? undefined : params;
}

/**
 * @param {Field[]} fields
 * @param {Draft} draft
 */
function toJSON(fields, draft) {
  const { params, mistakes } = readFields(fields.map((field) => ({ ...field, required: false })), draft.texts);
  if (mistakes.size > 0) draft.checked = true;
  else Object.assign(draft, { asJSON: true, json: JSON.stringify(params, null, 2) });
}

/**
 * Goes back to the fields, unless that would lose or change some of the JSON.
 * @param {Field[]} fields
 * @param {Draft} draft
 */
function toFields(fields, draft) {
  const texts = Object.create(null);
  try {
    const params = parseJSON(draft.json.trim() || '{}');
    if (!isObject(params)) throw new Error('The form can hold only a JSON object.');
    for (const [name, value] of Object.entries(params)) {
      const field = fields.find((one) => one.name === name);
      const text = field && textOf(field, value);
      const offered = field?.choices?.some((choice) => JSON.stringify(choice) === text) ?? true;
      if (!text || !offered || JSON.stringify(valueOf(field, text)) !== JSON.stringify(value)) throw new Error(`The form cannot hold that "${name}".`);
      texts[name] = text;
    }
    Object.assign(draft, { texts, asJSON: false, refusal: '' });
  } catch (error) {
    draft.refusal = /** @type {Error} */ (error).message;
  }
}

/**
 * @param {Field} field
 * @param {Draft} draft
 * @param {string | undefined} mistake
 */
function control(field, draft, mistake) {
  const usual = field.usual === undefined ? '' : plain(textOf(field, field.usual));
  const props = { ...bound(draft.texts, field.name), name: `param-${field.name}`, 'aria-required': String(field.required), 'aria-invalid': mistake && 'true' };
  if (field.choices) {
    const option = (/** @type {unknown} */ choice) => h('option', { value: JSON.stringify(choice) }, plain(typeof choice === 'string' ? choice : JSON.stringify(choice)));
    return h('select', props, h('option', { value: '' }, field.required ? 'Choose…' : 'Default'), field.choices.map(option));
  }
  const typed = { ...props, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', placeholder: usual };
  if (!ONE_LINE_TYPES.includes(field.type)) return h('textarea.code', { ...typed, rows: 2, placeholder: usual || 'JSON' });
  if (field.type === 'string' && (LONG_TEXTS.includes(field.name) || props.value.includes('\n'))) return h('textarea', { ...typed, rows: 2 });
  return h('input', typed);
}

/**
 * @param {Field} field
 * @param {Draft} draft
 * @param {string | undefined} mistake
 */
const labelled = (field, draft, mistake) => h('label.field', { key: field.name, class: field.type === 'strings' && 'whole-row' },
  h('span.line', {}, h('strong.param', {}, foreign(field.name)), field.required && h('span.dim', {}, 'required')),
  control(field, draft, mistake),
  mistake && h('span.mistake', { role: 'alert' }, foreign(mistake)),
  h('span.dim', {}, foreign(field.help), field.type === 'strings' && [field.help && ' · ', 'separate words by spaces, and quote those that have some']));

/**
 * Returns the form's controls, and the button that changes between fields and JSON.
 * @param {Command} command
 * @param {Draft} draft
 */
export function paramsForm(command, draft) {
  const fields = fieldsOf(command);
  const toggle = (/** @type {string} */ label, /** @type {typeof toJSON} */ change) => h('button', { type: 'button', onclick: () => change(fields, draft) }, label);
  if (draft.asJSON || fields.length === 0) {
    const json = h('textarea.code', { ...bound(draft, 'json'), name: 'params', rows: draft.asJSON ? 6 : 2, placeholder: '{}', spellcheck: 'false' });
    return {
      controls: [h('label.field', {}, h('span.dim', {}, fields.length > 0 ? 'Params, as JSON' : 'Params, as JSON, if it takes any'), json), problem(draft.refusal)],
      toggle: fields.length > 0 && toggle('Edit as a form', toFields),
    };
  }
  const mistakes = draft.checked ? readFields(fields, draft.texts).mistakes : new Map();
  return {
    controls: h('div.params', {}, fields.map((field) => labelled(field, draft, mistakes.get(field.name)))),
    toggle: toggle('Edit as JSON', toJSON),
  };
}
