// The standard components of A2UI v0.8. Text only ever becomes a text node.

/**
 * What a component can ask of the surface that draws it.
 * @typedef {object} Context
 * @property {(id: string, scope?: import('./model.js').Scope) => HTMLElement} draw
 * @property {(bound: any) => any} current Returns a value as it is at the time of the call.
 * @property {(bound: any) => any} read Returns a value. The component is drawn anew when that changes.
 * @property {(path: string) => import('./model.js').Scope[]} items As read, for the items of a list.
 * @property {(run: () => void) => void} onceShown Runs when the component is in the page.
 * @property {(bound: any, show: (value: any) => void) => void} bind Shows a value now, and whenever it may have changed.
 * @property {(bound: any, value: unknown) => void} write
 * @property {(name: string, context: object) => void} act
 * @property {{tab?: number, open?: boolean, entered?: {over: string, value: unknown}}} state It outlasts a redraw.
 */

/**
 * @param {string} tag
 * @param {Record<string, unknown>} [properties]
 * @param {...(Node | string)} children
 * @returns {any}
 */
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Keeps one property of an element bound to a value.
 * @param {any} element
 * @param {string} property
 * @param {any} value
 * @param {Context} c
 */
function bound(element, property, value, c) {
  c.bind(value, (current) => {
    const shown = typeof current === 'object' && current !== null ? JSON.stringify(current) : current ?? '';
    if (element[property] !== shown) element[property] = shown; // Setting it would move the caret.
  });
  return element;
}

/**
 * A labelled input that writes to the data.
 * @param {any} input
 * @param {'value' | 'checked' | 'valueAsNumber'} property
 * @param {any} value
 * @param {any} label
 * @param {Context} c
 */
function field(input, property, value, label, c) {
  const parts = [bound(make('span'), 'textContent', label, c), bound(input, property, value, c)];
  // Without a path the data does not hold what was entered, so the state must.
  const definition = JSON.stringify([property, value]);
  if (value?.path === undefined && c.state.entered?.over === definition) input[property] = c.state.entered.value;
  input.oninput = () => {
    c.state.entered = { over: definition, value: input[property] };
    c.write(value, input[property]);
  };
  return property === 'checked' ? make('label', { className: 'check' }, ...parts.reverse()) : make('label', {}, ...parts);
}

/**
 * @param {any} p
 * @param {Context} c
 * @param {boolean} across
 */
function flex({ children, distribution, alignment }, c, across) {
  const { explicitList = [], template } = children ?? {};
  const items = template ? c.items(template.dataBinding).map((scope) => c.draw(template.componentId, scope))
    : explicitList.map((/** @type {string} */ id) => c.draw(id));
  const element = make('div', { className: across ? 'flex across' : 'flex' }, ...items);
  element.style.justifyContent = String(distribution).replace(/[A-Z]/, (letter) => `-${letter.toLowerCase()}`);
  element.style.alignItems = alignment;
  return element;
}

/** @type {Record<string, string>} */
const ICONS = {
  accountCircle: '👤', add: '+', arrowBack: '←', arrowForward: '→', attachFile: '📎', calendarToday: '📅', call: '📞', camera: '📷', check: '✓',
  close: '✕', delete: '🗑', download: '⬇', edit: '✎', event: '📅', error: '⛔', favorite: '♥', favoriteOff: '♡', folder: '📁', help: '?', home: '⌂',
  info: 'ⓘ', locationOn: '📍', lock: '🔒', lockOpen: '🔓', mail: '✉', menu: '☰', moreVert: '⋮', moreHoriz: '⋯', notifications: '🔔',
  notificationsOff: '🔕', payment: '💳', person: '👤', phone: '📞', photo: '🖼', print: '🖨', refresh: '↻', search: '🔍', send: '➤', settings: '⚙',
  share: '↗', shoppingCart: '🛒', star: '★', starHalf: '⯪', starOff: '☆', upload: '⬆', visibility: '👁', visibilityOff: '🙈', warning: '⚠',
};

/** @type {Record<string, string>} */
const INPUT_TYPES = { obscured: 'password', number: 'number', date: 'date' };

/** @type {Record<string, (properties: any, c: Context) => HTMLElement>} */
export const components = {
  Text: (p, c) => bound(make(/^h[1-5]$/.test(p.usageHint) ? p.usageHint : p.usageHint === 'caption' ? 'small' : 'p'), 'textContent', p.text, c),
  Icon: (p, c) => make('span', { role: 'img', ariaLabel: c.read(p.name) }, String(ICONS[c.read(p.name)] ?? '•')),
  Video: (p, c) => make('video', { src: c.read(p.url), controls: true, playsInline: true }),
  AudioPlayer: (p, c) => make('label', {}, c.read(p.description) ?? '', make('audio', { src: c.read(p.url), controls: true })),
  Image(p, c) {
    const image = make('img', { src: c.read(p.url), alt: c.read(p.altText) ?? '', className: p.usageHint ?? '' });
    image.style.objectFit = p.fit ?? 'cover';
    return image;
  },

  Row: (p, c) => flex(p, c, true),
  Column: (p, c) => flex(p, c, false),
  List: (p, c) => flex(p, c, p.direction === 'horizontal'),
  Card: (p, c) => make('section', {}, c.draw(p.child)),
  Divider: (p) => make('hr', { className: p.axis ?? '' }),
  Tabs(p, c) {
    const panel = make('div', { role: 'tabpanel' });
    const panels = p.tabItems.map((/** @type {any} */ item) => c.draw(item.child));
    /** @type {HTMLElement[]} */
    const tabs = p.tabItems.map((/** @type {any} */ item, /** @type {number} */ i) => make('button', { role: 'tab', onclick: () => select(i) }, c.read(item.title) ?? ''));
    function select(/** @type {number} */ chosen) {
      c.state.tab = chosen;
      tabs.forEach((tab, i) => tab.setAttribute('aria-selected', String(i === chosen)));
      panel.replaceChildren(panels[chosen] ?? '');
    }
    select(c.state.tab ?? 0);
    return make('div', { className: 'flex' }, make('div', { className: 'flex across', role: 'tablist' }, ...tabs), panel);
  },
  Modal(p, c) {
    const dialog = make('dialog', { onclose: () => { c.state.open = false; } });
    dialog.append(make('div', { className: 'flex' }, c.draw(p.contentChild), make('button', { onclick: () => dialog.close() }, 'Close')));
    const open = () => { c.state.open = true; if (dialog.isConnected) dialog.showModal(); };
    if (c.state.open) c.onceShown(open);
    return make('div', {}, make('div', { onclick: open }, c.draw(p.entryPointChild)), dialog);
  },

  Button(p, c) {
    const context = () => Object.fromEntries((p.action.context ?? []).map((/** @type {any} */ { key, value }) => [key, c.current(value)]));
    return make('button', { className: p.primary ? 'primary' : '', onclick: () => p.action && c.act(p.action.name, context()) }, c.draw(p.child));
  },
  CheckBox: (p, c) => field(make('input', { type: 'checkbox' }), 'checked', p.value, p.label, c),
  Slider: (p, c) => field(make('input', { type: 'range', min: p.minValue ?? 0, max: p.maxValue ?? 100, step: p.maxValue <= 1 ? 'any' : 1 }), 'valueAsNumber', p.value, p.label, c),
  DateTimeInput: (p, c) => field(make('input', { type: !p.enableTime ? 'date' : p.enableDate ? 'datetime-local' : 'time' }), 'value', p.value, p.label, c),
  TextField: (p, c) => field(p.textFieldType === 'longText' ? make('textarea', { rows: 4 })
    : make('input', { type: INPUT_TYPES[p.textFieldType] ?? 'text', pattern: p.validationRegexp ?? '.*' }), 'value', p.text, p.label, c),
  MultipleChoice(p, c) {
    let chosen = [c.read(p.selections) ?? []].flat().flatMap((value) => (typeof value === 'object' ? Object.values(value ?? {}) : value));
    /** @type {HTMLInputElement[]} */
    const boxes = p.options.map((/** @type {any} */ { value }) => make('input', { type: 'checkbox', value, checked: chosen.includes(value) }));
    /** Over the limit, the oldest choice gives way. */
    function toggle(/** @type {HTMLInputElement} */ box) {
      chosen = [...chosen.filter((value) => value !== box.value), ...(box.checked ? [box.value] : [])].slice(-(p.maxAllowedSelections || boxes.length));
      for (const other of boxes) other.checked = chosen.includes(other.value);
      c.write(p.selections, chosen);
    }
    return make('div', { className: 'flex' }, ...boxes.map((box, i) =>
      make('label', { className: 'check', oninput: () => toggle(box) }, box, c.read(p.options[i].label) ?? box.value)));
  },
};
