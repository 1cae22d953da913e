import { fill, foreign, guarded, h, input, media, problemLine } from './dom.js';
import { mayBeRounded, parseExact } from './json.js';

const ROUNDS = 'This browser rounds numbers above 9007199254740991. For every digit, use a newer one or "nodegate nodes invoke".';

/** @typedef {import('./types.js').Command} Command */

/**
 * Returns the form that runs a node's commands.
 * @param {import('./gateway.js').Gateway} gateway
 * @param {string} node
 * @param {Command[]} commands
 */
export function runPanel(gateway, node, commands) {
  if (commands.length === 0) return [h('p.dim', {}, 'No command of this node can be run. Grant one below, or add a script on the node.')];
  const [fields, result, problem] = [h('div.columns'), h('div.stack', { role: 'status' }), problemLine()];
  const choice = input('select', { ariaLabel: 'Command', onchange: choose }, ...commands.map(({ name }, i) => h('option', { value: i }, name)));
  const summary = h('span.dim.grow');
  /** @type {() => object} */
  let readParams;

  function choose() {
    const command = commands[Number(choice.value)];
    fill(summary, foreign(command.summary ?? ''), command.dangerous && ' ', command.dangerous && h('span.tag.bad', {}, 'dangerous'));
    const inputs = command.params.map(paramInput);
    const raw = input('textarea', { className: 'code', rows: 2, value: '{}', spellcheck: false });
    const label = (/** @type {string} */ text, /** @type {HTMLElement} */ control) => h('label.field', {}, h('span.dim', {}, text), control);
    fill(fields, ...(inputs.length > 0 ? inputs.map(({ param, control }) => label(param.name, control)) : [label('Params, as JSON', raw)]));
    readParams = () => (inputs.length === 0 ? parse('The params', raw.value || '{}') : Object.fromEntries(inputs
      .filter(({ param, control }) => control.value !== '' || param.required)
      .map(({ param, control }) => [param.name, param.type === 'string' ? control.value : parse(param.name, control.value)])));
  }

  async function run() {
    const command = commands[Number(choice.value)];
    const params = readParams();
    if (mayBeRounded(params)) throw new Error(ROUNDS);
    fill(result, h('p.dim', {}, 'Waiting for the node…'));
    const { payload } = await gateway.call('nodes.invoke', { node, command: command.name, params }).finally(() => fill(result));
    if (command.result && typeof payload?.base64 === 'string') fill(result, media(command.result, payload.base64));
    else fill(result, h('pre', { tabIndex: 0 }, payload === null ? 'Done.' : JSON.stringify(payload, null, 2).slice(0, 200_000)));
    if (mayBeRounded(payload)) result.append(h('p.problem', {}, ROUNDS));
  }

  choose();
  return [h('form.stack', { onsubmit: guarded(problem, run) },
    h('div', {}, h('h3', {}, 'Run a command'),
      h('div.row.steady', {}, choice, h('button.primary', {}, 'Run'), summary)), fields), problem, result];
}

/** @param {import('./types.js').Param} param */
function paramInput(param) {
  const options = param.type === 'boolean' ? ['true', 'false'] : param.enum;
  /** @type {Record<string, string>} */
  const examples = { strings: '["ls", "-l"]', objects: '[{…}]', object: '{…}' };
  const control = options
    ? input('select', { title: param.help }, h('option', { value: '' }, 'default'), ...options.map((value) => h('option', {}, value)))
    : input('input', { placeholder: examples[param.type] ?? param.help, title: param.help });
  return { param, control };
}

/**
 * @param {string} what
 * @param {string} text
 */
function parse(what, text) {
  try {
    return parseExact(text);
  } catch (error) {
    throw new Error(`${what} must be JSON: ${/** @type {Error} */ (error).message}`, { cause: error });
  }
}
