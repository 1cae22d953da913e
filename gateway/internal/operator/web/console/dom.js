// Everything reaches the page as a text node. Nothing here parses HTML.

/** @typedef {Node | string | false | undefined} Child */

/**
 * Makes an element from "tag.class.class", its properties and its children.
 * @param {string} description
 * @param {Record<string, unknown>} [properties]
 * @param {...Child} children
 * @returns {HTMLElement}
 */
export function h(description, properties = {}, ...children) {
  const [tag, ...classes] = description.split('.');
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  return fill(element, ...children);
}

/**
 * @param {HTMLElement} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
  return element;
}

/**
 * @param {'input' | 'select' | 'textarea'} tag
 * @param {Record<string, unknown>} properties
 * @param {...Child} children
 */
export const input = (tag, properties, ...children) => /** @type {HTMLInputElement} */ (h(tag, properties, ...children));

/**
 * Shows someone else's text so that it cannot reorder itself or its neighbours.
 * @param {string} text
 */
export function foreign(text) {
  const escaped = text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return h('bdi', {}, escaped);
}

/** @param {...[string, string | undefined]} pairs Labels with values; empty ones are left out. */
export const facts = (...pairs) => h('dl', {}, ...pairs.flatMap(([label, value]) => (value ? [h('dt', {}, label), h('dd', {}, foreign(value))] : [])));

/**
 * @param {string} title
 * @param {...Child} advice
 */
export const empty = (title, ...advice) => h('div.card.stack.empty', {}, h('h2', {}, title), h('p', {}, ...advice));

/** @param {string} text */
export const code = (text) => h('code', {}, text);

export const problemLine = () => h('p.problem', { role: 'alert' });

/**
 * Returns a handler that runs work with its control disabled, and shows a failure.
 * @param {HTMLElement} problem
 * @param {() => Promise<unknown>} work
 */
export function guarded(problem, work) {
  return async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (event instanceof MouseEvent && event.detail > 1) return; // A double-click counts once.
    const control = /** @type {HTMLButtonElement} */ ((event instanceof SubmitEvent && event.submitter) || event.currentTarget);
    const focused = document.activeElement === control;
    fill(problem);
    control.disabled = true;
    try {
      await work();
    } catch (error) {
      fill(problem, foreign(/** @type {Error} */ (error).message));
    }
    control.disabled = false;
    if (focused) control.focus();
  };
}

/**
 * Asks before an action that cannot be undone. Unlike in confirm(), Enter means Cancel.
 * @param {string} action The label of the button that says yes.
 * @param {...Child} question
 * @returns {Promise<boolean>}
 */
export function confirmed(action, ...question) {
  const dialog = /** @type {HTMLDialogElement} */ (h('dialog.card', { ariaLabel: action },
    h('form.stack', { method: 'dialog' },
      h('p', {}, ...question),
      h('div.row.steady', {}, h('button', { autofocus: true }, 'Cancel'), h('button.danger', { value: 'yes' }, action)))));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === 'yes');
    };
  });
}

/**
 * Makes a container's children match items. An element whose key is unchanged
 * stays, and with it what the user has ticked, typed or focused.
 * @template T
 * @param {HTMLElement} container
 * @param {T[]} items
 * @param {(item: T) => string} keyOf
 * @param {(item: T) => HTMLElement} make
 */
export function reconcile(container, items, keyOf, make) {
  const wanted = new Set(items.map(keyOf));
  /** @type {Map<string | undefined, HTMLElement>} */
  const kept = new Map();
  for (const child of /** @type {HTMLElement[]} */ ([...container.children])) {
    if (wanted.has(child.dataset.key ?? '')) kept.set(child.dataset.key, child);
    else child.remove();
  }
  return items.map((item, i) => {
    const element = kept.get(keyOf(item)) ?? make(item);
    element.dataset.key = keyOf(item);
    if (container.children[i] !== element) container.insertBefore(element, container.children[i] ?? null);
    return element;
  });
}

/** @param {number} ms */
export function ago(ms) {
  const seconds = Math.max(0, (Date.now() - ms) / 1000);
  if (seconds < 60) return 'just now';
  if (seconds < 7200) return `${Math.round(seconds / 60)} min ago`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h ago` : `${Math.round(seconds / 86400)} days ago`;
}

/**
 * Shows base64 as a picture or a video. Its type is ours, never the node's.
 * @param {string} kind "image" or "video"
 * @param {string} base64
 */
export function media(kind, base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const src = URL.createObjectURL(new Blob([bytes], { type: kind === 'video' ? 'video/mp4' : 'image/jpeg' }));
  const element = kind === 'video' ? h('video.media', { src, controls: true }) : h('img.media', { src, alt: 'A picture' });
  element.onerror = () => element.replaceWith(h('p.problem', {}, `This browser cannot show that ${kind}.`));
  unused.register(element, src);
  return element;
}

/** @type {FinalizationRegistry<string>} */
const unused = new FinalizationRegistry(URL.revokeObjectURL);
