// Draws A2UI v0.8 messages. The apps call applyMessages and reset.

import { components } from './components.js';
import { fromEntries, Scope } from './model.js';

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
  #drawn = 0;

  /** @param {string} id */
  constructor(id) {
    this.id = id;
    document.querySelector('main')?.append(this.element);
  }

  redraw() {
    [this.#bindings, this.#drawn] = [[], 0];
    if (this.root !== undefined) this.element.replaceChildren(this.#draw(this.root, new Scope(this.data), []));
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
      scope,
      state: this.#states.get(place) ?? {},
      draw: (child, childScope = scope) => this.#draw(child, childScope, [...within, place]),
      bind: (bound, show) => {
        show(scope.read(bound));
        if (bound?.path !== undefined) this.#bindings.push(() => show(scope.read(bound)));
      },
      write: (bound, value) => {
        if (bound?.path !== undefined) scope.set(bound.path, value);
        for (const update of this.#bindings) update();
      },
      act: (name, context) => {
        const sent = page.clawdbotSendUserAction({ name, surfaceId: this.id, sourceComponentId: id, timestamp: new Date().toISOString(), context });
        status.textContent = sent ? '' : 'Only a node’s app can send this to the agent.';
      },
    });
    element.classList.add(type ?? '');
    element.style.flexGrow = String(definition.weight ?? '');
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
  dataModelUpdate(surface, { path = '/', contents }) {
    const update = fromEntries(contents);
    if (path === '/' || path === '') surface.data = update;
    else if (update.has('.')) new Scope(surface.data).set(path, update.get('.'));
    else for (const [key, value] of update) new Scope(surface.data, path.split('/').filter(Boolean)).set(key, value);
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
      for (const surface of new Set(messages.map(apply))) surface.redraw();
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
