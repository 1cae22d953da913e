// The small parts that all views are made of.

import { remember } from './live.js';
import { h } from './render.js';
import { linkTo } from './route.js';
import { changed, nameOf, state } from './state.js';
import { ago, clockTime } from './text.js';

/**
 * @typedef {import('./render.js').Child} Child
 * @typedef {import('./types.js').Node} Node
 */

/**
 * Returns someone else's text with the characters spelled out that could reorder or hide some of it.
 * @param {string} text
 */
export const plain = (text) => text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** @param {string} text As for plain, but it may have lines and tabs. */
export const plainLines = (text) => text.replaceAll('\r\n', '\n').replace(/[^\n\t]+/g, plain);

/** @param {string} text Someone else's, which must not reorder its neighbours either. */
export const foreign = (text) => h('bdi', {}, plain(text));

/**
 * Shows a name on one line. A long one loses its middle, since names that start alike differ at their end.
 * @param {string} text
 */
export function fitted(text) {
  const KEPT = 8;
  const characters = [...plain(text)];
  if (characters.length <= 2 * KEPT) return h('bdi.fitted', {}, h('span', {}, characters.join('')));
  return h('bdi.fitted', { title: plain(text) }, h('span', {}, characters.slice(0, -KEPT).join('')), h('span.end', {}, characters.slice(-KEPT).join('')));
}

/**
 * Links to a node's page under its name. One that is not paired has only its id.
 * @param {string} nodeId
 */
export function nodeLink(nodeId) {
  const node = state.house.nodes.get(nodeId);
  return node ? h('a.node', { href: linkTo('nodes', nodeId) }, fitted(nameOf(node))) : fitted(nodeId);
}

/** @param {Node} node Shows whether it is online. Nobody knows while the gateway is away. */
export function presenceDot(node) {
  const known = state.connection === 'live';
  const word = node.connected ? 'online' : 'offline';
  return h('span.dot', { class: known && word, role: 'img', 'aria-label': known ? word : 'unknown' });
}

/** @param {Node} node */
export function presenceWords(node) {
  if (state.connection !== 'live') return 'unknown';
  if (node.connected) return 'online';
  return node.lastSeenMs ? `last seen ${ago(node.lastSeenMs)}` : 'never seen';
}

/** @param {string[]} tags */
export const tagLinks = (tags) => tags.map((tag) => h('a.badge', { key: tag, href: linkTo('nodes', '', { tag }) }, foreign(`@${tag}`)));

/** @param {number} ms */
export const timeAgo = (ms) => h('time', { title: new Date(ms).toLocaleString() }, ago(ms));

/** @param {number} ms */
export const timeOfDay = (ms) => h('time', { title: new Date(ms).toLocaleString() }, clockTime(ms));

/** @param {string} text */
export const code = (text) => h('code', {}, foreign(text));

/** @param {string} text Shows nothing if it is empty. */
export const problem = (text) => text && h('p.problem', { role: 'alert' }, foreign(text));

/** @param {...[string, Child]} pairs Labels with values. Those without a value are left out. */
export const facts = (...pairs) => h('dl', {}, pairs.map(([label, value]) => value && [h('dt', {}, label), h('dd', {}, typeof value === 'string' ? foreign(value) : value)]));

/**
 * @param {string} title
 * @param {...Child} advice
 */
export const empty = (title, ...advice) => h('div.empty', {}, h('h2', {}, title), h('p', {}, advice));

/**
 * @param {Child} title
 * @param {...Child} actions
 */
export const pageHead = (title, ...actions) => h('div.page-head', {}, h('h1', { tabindex: -1 }, title), h('div.row', {}, actions));

/**
 * A card with a heading, and beside that perhaps a link or a button.
 * @param {Child} title
 * @param {Child} aside
 * @param {...Child} content
 */
export const card = (title, aside, ...content) => h('section.card', {}, h('div.card-head', {}, h('h2', {}, title), aside), content);

/**
 * Returns the props that tie a text control to a member of a remembered object.
 * @param {Record<string, any>} draft
 * @param {string} member
 */
export const bound = (draft, member) => ({
  value: draft[member] ?? '',
  oninput: (/** @type {Event} */ event) => { draft[member] = /** @type {HTMLInputElement} */ (event.target).value; },
});

/**
 * Returns the props of a control that works. Unlike `disabled`, they let it keep the focus.
 * @param {{busy: boolean}} work
 */
export const whileBusy = (work) => ({ 'aria-disabled': (work.busy || state.connection !== 'live') && 'true' });

/**
 * A modal dialog, which is open for as long as it is rendered.
 * @param {string} title
 * @param {() => void} close Must see to it that it is rendered no more.
 * @param {...Child} content
 */
export function dialog(title, close, ...content) {
  const rendered = (/** @type {HTMLDialogElement} */ element) => {
    if (element.open) return;
    opener = /** @type {HTMLElement} */ (document.activeElement);
    element.showModal();
  };
  const oncancel = (/** @type {Event} */ event) => {
    event.preventDefault();
    close();
  };
  return h('dialog', { 'aria-label': title, rendered, oncancel, onclose: close }, h('div.stack', {}, h('h2', {}, title), content));
}

/** @type {HTMLElement | undefined} */
let opener;

/** Gives the focus back to what had it before a dialog that has gone. It follows each render. */
export function restoreFocus() {
  if (!opener || document.querySelector('dialog')) return;
  opener.focus();
  opener = undefined;
}

const question = () => remember('question', () => ({ label: '', text: /** @type {Child} */ (''), answer: /** @type {((yes: boolean) => void) | undefined} */ (undefined) }));

/**
 * Asks before an action that cannot be undone. Unlike in confirm(), Enter means Cancel.
 * @param {string} label That of the button that says yes.
 * @param {...Child} text
 * @returns {Promise<boolean>}
 */
export function confirmed(label, ...text) {
  answerQuestion(false);
  changed();
  return new Promise((answer) => Object.assign(question(), { label, text, answer }));
}

/** @param {boolean} yes Answers the question of confirmed, if there is one. */
export function answerQuestion(yes) {
  question().answer?.(yes);
  question().answer = undefined;
}

/** Shows the question of confirmed, while there is one. */
export function openQuestion() {
  const asked = question();
  const reply = (/** @type {boolean} */ yes) => () => answerQuestion(yes);
  return asked.answer && dialog(`${asked.label}?`, reply(false), h('p', {}, asked.text),
    h('div.row.end.steady', {}, h('button', { autofocus: true, onclick: reply(false) }, 'Cancel'), h('button.danger', { onclick: reply(true) }, asked.label)));
}

const notice = () => remember('notice', () => ({ text: /** @type {Child} */ (''), bad: false, timer: 0 }));

/**
 * Says for a while what has been done, or with bad what has not, where it moves nothing.
 * @param {Child} text
 * @param {boolean} [bad]
 */
export function announce(text, bad = false) {
  const SHOWN_MS = 10_000;
  clearTimeout(notice().timer);
  Object.assign(notice(), { text, bad, timer: text && setTimeout(() => announce(''), SHOWN_MS) });
  changed();
}

/** Shows the text of announce. Screen readers need its element to be there before it. */
export const openNotice = () => h('div.notices', { role: 'status' }, notice().text && h('p.notice', { class: notice().bad && 'bad' }, notice().text));

/** @type {FinalizationRegistry<string>} */
const unusedMedia = new FinalizationRegistry(URL.revokeObjectURL);
/** @type {WeakMap<object, {src: string, broken: boolean}>} */
const mediaOf = new WeakMap();

/**
 * Shows base64 as a picture or a video. Its type is ours, never the node's.
 * @param {'image' | 'video'} kind
 * @param {string} base64
 * @param {object} owner What holds the base64. It is decoded once, and kept for as long as that is.
 */
export function media(kind, base64, owner) {
  const shown = mediaOf.get(owner) ?? decodeMedia(kind, base64, owner);
  const onerror = () => { shown.broken = true; };
  if (shown.broken) return problem(`This browser cannot show that ${kind}.`);
  return kind === 'video' ? h('video.media', { src: shown.src, controls: true, onerror }) : h('img.media', { src: shown.src, alt: 'A picture', onerror });
}

/**
 * @param {string} kind
 * @param {string} base64
 * @param {object} owner
 */
function decodeMedia(kind, base64, owner) {
  const shown = { src: '', broken: false };
  mediaOf.set(owner, shown);
  try {
    const text = atob(base64);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    shown.src = URL.createObjectURL(new Blob([bytes], { type: kind === 'video' ? 'video/mp4' : 'image/jpeg' }));
    unusedMedia.register(owner, shown.src);
  } catch {
    shown.broken = true;
  }
  return shown;
}
