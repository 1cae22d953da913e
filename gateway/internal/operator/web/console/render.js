// Makes the page match a description of it, and touches only what differs. An element that stays keeps its focus, its
// selection and its scroll position. Everything reaches the page as a text node or an attribute: nothing parses HTML.

/**
 * @typedef {{tag: string, props: Props, children: Child[]}} Described
 * @typedef {Described | string | number | false | null | undefined | ChildList} Child
 * @typedef {Array<Child>} ChildList
 *
 * Props are attributes, where true is an empty one and false or undefined is none. These are special:
 * - `key` tells an element from its siblings, so that it follows its item when a list changes;
 * - `onclick` and the like are handlers;
 * - `value`, `checked` and `indeterminate` set the control's state, and `style` is an object of CSS properties;
 * - `rendered` is called with the element after each render.
 * @typedef {Record<string, any>} Props
 */

const SVG = 'http://www.w3.org/2000/svg';
const CONTROL_STATE = ['value', 'checked', 'indeterminate'];

/**
 * Describes an element by "tag.class.class", its props and its children.
 * @param {string} description
 * @param {Props} [props]
 * @param {...Child} children
 * @returns {Described}
 */
export function h(description, props = {}, ...children) {
  const [tag, ...classes] = description.split('.');
  const names = [...classes, props.class].filter(Boolean).join(' ');
  return { tag, props: names ? { ...props, class: names } : props, children };
}

/** @type {WeakMap<Node, {place: string, props: Props}>} What each node of the page was last made from. */
const made = new WeakMap();

/**
 * @param {Element} root
 * @param {Child} content
 * @param {() => void} afterHandler Called after each handler, which may have changed the state.
 */
export function render(root, content, afterHandler) {
  /** @type {Pass} */
  const pass = { afterHandler, callbacks: [] };
  patchChildren(root, [content], pass);
  for (const callback of pass.callbacks) callback();
}

/** @typedef {{afterHandler: () => void, callbacks: (() => void)[]}} Pass */

/**
 * Gives each child a place: its key, or else its position. A child that is left out keeps its position, so the ones
 * after it are not taken for others.
 * @param {Child[]} children
 * @param {string} prefix
 * @param {Map<string, Described | string>} placed
 */
function place(children, prefix, placed) {
  children.forEach((child, i) => {
    if (Array.isArray(child)) place(child, `${prefix}${i}/`, placed);
    else if (typeof child === 'number' || (typeof child === 'string' && child)) placed.set(`${prefix}${i}`, String(child));
    else if (child && typeof child === 'object') {
      const name = child.props.key === undefined ? `${prefix}${i} ${child.tag}` : `${prefix}${child.tag} ${child.props.key}`;
      placed.set(placed.has(name) ? `${name} ${i}` : name, child);
    }
  });
  return placed;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 * @param {Pass} pass
 */
function patchChildren(parent, children, pass) {
  const wanted = place(children, '', new Map());
  /** @type {Map<string, ChildNode>} */
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const name = made.get(node)?.place ?? '';
    if (wanted.has(name)) kept.set(name, node);
    else node.remove();
  }

  let next = parent.firstChild;
  for (const [name, child] of wanted) {
    const node = kept.get(name) ?? create(parent, name, child);
    if (node.contains(document.activeElement)) {
      // Moving an element would take its focus, so those that are in its way move.
      while (next && next !== node) {
        const following = next.nextSibling;
        parent.append(next);
        next = following;
      }
    }
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);

    if (typeof child !== 'string') patchElement(/** @type {HTMLElement} */ (node), child, pass);
    else if (node.nodeValue !== child) patchText(/** @type {Text} */ (node), child);
  }
}

/**
 * Text that only grows is appended to, so that a selection in a streaming reply stays.
 * @param {Text} node
 * @param {string} text
 */
function patchText(node, text) {
  if (text.startsWith(node.data)) node.appendData(text.slice(node.length));
  else node.data = text;
}

/**
 * @param {Element} parent
 * @param {string} name
 * @param {Described | string} child
 * @returns {ChildNode}
 */
function create(parent, name, child) {
  let node;
  if (typeof child === 'string') node = document.createTextNode('');
  else if (child.tag === 'svg' || parent.namespaceURI === SVG) node = document.createElementNS(SVG, child.tag);
  else node = document.createElement(child.tag);
  made.set(node, { place: name, props: {} });
  return node;
}

/**
 * @param {HTMLElement} element
 * @param {Described} described
 * @param {Pass} pass
 */
function patchElement(element, { props, children }, pass) {
  const record = /** @type {{place: string, props: Props}} */ (made.get(element));
  const before = record.props;
  record.props = props;
  for (const name in { ...before, ...props }) {
    if (name === 'key' || name === 'rendered' || CONTROL_STATE.includes(name)) continue;
    if (name.startsWith('on')) listen(element, name, pass);
    else if (name === 'style') patchStyle(element, before.style ?? {}, props.style ?? {});
    else if (props[name] === before[name]) continue;
    else if (props[name] === false || props[name] === undefined) element.removeAttribute(name);
    else element.setAttribute(name, props[name] === true ? '' : props[name]);
  }
  patchChildren(element, children, pass);

  // These follow the children, since a select can only take the value of an option that it has.
  const control = /** @type {Props} */ (element);
  for (const name of CONTROL_STATE) {
    if (name in props && control[name] !== props[name]) control[name] = props[name];
  }
  if (props.rendered) pass.callbacks.push(() => props.rendered(element));
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {Pass} pass
 */
function listen(element, name, { afterHandler }) {
  /** @type {Props} */ (element)[name] ??= (/** @type {Event} */ event) => {
    made.get(element)?.props[name]?.(event);
    afterHandler();
  };
}

/**
 * The Content-Security-Policy forbids the attribute "style", but not its properties.
 * @param {HTMLElement} element
 * @param {Record<string, string>} before
 * @param {Record<string, string>} style
 */
function patchStyle(element, before, style) {
  for (const name in { ...before, ...style }) {
    if (style[name] !== before[name]) element.style.setProperty(name, style[name] ?? null);
  }
}
