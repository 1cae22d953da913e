// Draws A2UI v0.8 messages. The apps call applyMessages and reset.

import { components } from './components.js';
import { noteFocus } from './focus.js';
import { plain, Scope } from './model.js';

/** Bounds what components that repeat each other can make. */
const MAX_ELEMENTS = 20_000;

const page = /** @type {any} */ (window);
const status = /** @type {HTMLElement} */ (document.querySelector('#status'));

class Surface {
  /** @type {Map<string, {weight?: number, component: Record<string, any>}>} */
  definitions = new Map();
  /** @type {Map<string, unknown>} */
  data = new Map();
  /** @type {string | undefined} Set by beginRendering. */
  root;
  element = document.createElement('div');
  /** @type {Map<string, object>} */
  #states = new Map();
  /** @type {(() => void)[]} */
  #bindings = [];
  /** @type {(() => boolean)[]} Each reports whether data that shaped the elements has changed. */
  #checks = [];
  /** @type {(() => void)[]} */
  #onceShown = [];
  /** @type {Map<string, HTMLElement>} */
  #elements = new Map();
  /** The root and definitions that the elements show, as JSON. */
  #shown = '';
  #drawn = 0;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
    document.querySelector('main')?.append(this.element);
  }

  /** Keeps the elements if it can, since new ones interrupt a phone's keyboard and a video. */
  update() {
    if (this.root === undefined) return;
    const layout = JSON.stringify([this.root, ...this.definitions.values()]);
    if (layout === this.#shown && !this.#checks.some((changed) => changed())) {
      for (const show of this.#bindings) show();
      return;
    }
    this.#shown = ''; // The redraw may fail.
    this.#redraw(this.root);
    this.#shown = layout;
  }

  /** @param {string} root */
  #redraw(root) {
    const restoreFocus = noteFocus(this.#elements);
    this.#bindings = [];
    this.#checks = [];
    this.#onceShown = [];
    this.#elements = new Map();
    this.#drawn = 0;
    this.element.replaceChildren(this.#draw(root, new Scope(this.data), []));
    for (const run of this.#onceShown) run();
    restoreFocus(this.#elements);
  }

  /**
   * Returns what read gives, and has the surface redrawn when that changes.
   * @template T
   * @param {() => T} read
   */
  #dependOn(read) {
    const value = read();
    const before = JSON.stringify(value);
    this.#checks.push(() => JSON.stringify(read()) !== before);
    return value;
  }

  /**
   * @param {string} id
   * @param {Scope} scope
   * @param {string[]} within The components that contain this one.
   * @returns {HTMLElement}
   */
  #draw(id, scope, within) {
    const definition = this.definitions.get(id);
    if (!definition) return document.createElement('span'); // It may still be on its way.
    const place = JSON.stringify([id, scope.base]);
    const [[type, properties] = []] = Object.entries(definition.component ?? {});
    if (!Object.keys(components).includes(type ?? '')) throw new Error(`component ${id} has the unknown type ${type}`);
    if (within.includes(place)) throw new Error(`component ${id} contains itself`);
    if (++this.#drawn > MAX_ELEMENTS) throw new Error(`the surface has more than ${MAX_ELEMENTS} components`);
    if (!this.#states.has(place)) this.#states.set(place, {});

    const element = components[type ?? ''](properties, {
      current: (bound) => plain(scope.read(bound)),
      state: this.#states.get(place) ?? {},
      draw: (child, childScope = scope) => this.#draw(child, childScope, [...within, place]),
      read: (bound) => this.#dependOn(() => plain(scope.read(bound))),
      items: (path) => this.#dependOn(() => scope.itemPaths(path)).map((base) => new Scope(this.data, base)),
      onceShown: (run) => this.#onceShown.push(run),
      bind: (bound, show) => {
        const showCurrent = () => show(plain(scope.read(bound)));
        showCurrent();
        if (bound?.path !== undefined) this.#bindings.push(showCurrent);
      },
      write: (bound, value) => {
        if (bound?.path !== undefined) scope.set(bound.path, value);
        for (const show of this.#bindings) show();
        // An update may put the old value back, and the checks would then see no change.
        if (this.#checks.some((changed) => changed())) this.#shown = '';
      },
      act: (name, context) => {
        const sent = page.clawdbotSendUserAction({ name, surfaceId: this.id, sourceComponentId: id, timestamp: new Date().toISOString(), context });
        status.textContent = sent ? '' : 'Only a node’s app can send this to the agent.';
      },
    });
    element.classList.add(type ?? '');
    element.style.flexGrow = String(definition.weight ?? '');
    this.#elements.set(place, element);
    return element;
  }
}

/** @type {Map<string, Surface>} */
const surfaces = new Map();

/** @type {Record<string, (surface: Surface, body: any) => void>} */
const handlers = {
  surfaceUpdate(surface, body) {
    for (const definition of body.components) surface.definitions.set(definition.id, definition);
  },
  dataModelUpdate(surface, { path, contents }) {
    new Scope(surface.data).replace(path ?? '/', contents);
  },
  beginRendering(surface, { root, styles }) {
    surface.root = root;
    surface.element.style.fontFamily = styles?.font ?? '';
    surface.element.style.setProperty('--primary', styles?.primaryColor ?? '');
  },
  deleteSurface(surface) {
    surface.element.remove();
    surfaces.delete(surface.id);
  },
};

/** @param {any} message */
function apply(message) {
  const kinds = Object.keys(handlers).filter((kind) => message?.[kind]);
  if (kinds.length !== 1) throw new Error(`a message needs exactly one of ${Object.keys(handlers).join(', ')}`);
  const body = message[kinds[0]];
  const id = body.surfaceId ?? 'main';
  const surface = surfaces.get(id) ?? new Surface(id);
  surfaces.set(id, surface);
  handlers[kinds[0]](surface, body);
  return surface;
}

const getSurfaces = () => [...surfaces.keys()];

page.clawdbotA2UI = page.clawdisA2UI = {
  getSurfaces,
  /** @param {unknown[]} messages */
  applyMessages(messages) {
    try {
      for (const surface of new Set(messages.map(apply))) surface.update();
      return { ok: true, surfaces: getSurfaces() };
    } catch (error) {
      return { ok: false, error: /** @type {Error} */ (error).message };
    }
  },
  reset() {
    for (const surface of surfaces.values()) handlers.deleteSurface(surface, {});
    return { ok: true };
  },
};

addEventListener('clawdbot:a2ui-action-status', (event) => {
  const { ok, error } = /** @type {CustomEvent} */ (event).detail;
  status.textContent = ok ? '' : `That was not sent: ${error}`;
});
