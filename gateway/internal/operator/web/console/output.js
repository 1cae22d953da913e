// The output of a program, as it is written.

import { plainLines } from './parts.js';
import { h } from './render.js';
import { kindOfBytes } from './result.js';
import { counted } from './text.js';

const MAX_CHARACTERS = 100_000;
const MAX_PIECES = 1000;
/** Text joins a piece up to this length, so that old text can go without touching the rest. */
const PIECE_LENGTH = 4000;
const MAX_MEDIUM_BYTES = 32 << 20;

/** @type {WeakMap<Element, number>} How far down each output could be scrolled at the last render. */
const lastEnd = new WeakMap();

/** @param {HTMLElement} element Is kept at its end, unless the user has scrolled away from that. */
function followEnd(element) {
  const NEAR = 24;
  const end = element.scrollHeight - element.clientHeight;
  const before = lastEnd.get(element) ?? 0;
  const follows = element.scrollTop > Math.min(before, end) - NEAR;
  element.style.overflowAnchor = follows ? 'none' : 'auto'; // When old text goes, anchoring scrolls back as a user would.
  if (follows && end !== before) element.scrollTop = end;
  lastEnd.set(element, end);
}

/** Keeps the end of a program's output, or all of it if that is a picture or a video. */
export class Output {
  /** @type {{key: number, stream: string, text: string}[]} */
  #pieces = [];
  #nextKey = 0;
  #length = 0;
  #dropped = 0;
  #decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };
  #stdoutBytes = 0;
  /** @type {{kind: 'image' | 'video', bytes: string} | undefined} */
  #medium;

  /**
   * @param {'stdout' | 'stderr'} stream
   * @param {string} base64
   */
  add(stream, base64) {
    const bytes = atob(base64);
    if (stream === 'stdout' && this.#addToMedium(bytes)) return;
    const array = new Uint8Array(bytes.length);
    for (let i = 0; i < bytes.length; i++) array[i] = bytes.charCodeAt(i);
    const text = this.#decoders[stream].decode(array, { stream: true });
    for (let i = 0; i < text.length; i += PIECE_LENGTH) this.#addText(stream, text.slice(i, i + PIECE_LENGTH));
  }

  /** @param {string} bytes Reports whether they belong to a picture or a video. */
  #addToMedium(bytes) {
    const kind = this.#stdoutBytes === 0 && kindOfBytes(bytes);
    if (kind) this.#medium = { kind, bytes: '' };
    this.#stdoutBytes += bytes.length;
    if (this.#medium) this.#medium.bytes = this.#stdoutBytes > MAX_MEDIUM_BYTES ? '' : this.#medium.bytes + bytes;
    return Boolean(this.#medium);
  }

  /**
   * @param {string} stream
   * @param {string} text
   */
  #addText(stream, text) {
    const last = this.#pieces.at(-1);
    if (last?.stream === stream && (last.text.length < PIECE_LENGTH || (last.text.endsWith('\r') && text.startsWith('\n')))) last.text += text;
    else this.#pieces.push({ key: this.#nextKey++, stream, text });
    this.#length += text.length;
    while (this.#pieces.length > MAX_PIECES || (this.#pieces.length > 1 && this.#length > MAX_CHARACTERS)) {
      const gone = this.#pieces.shift()?.text.length ?? 0;
      this.#length -= gone;
      this.#dropped += gone;
    }
  }

  /** @returns {import('./result.js').Medium[]} The picture or video that the program has written, if any. */
  media() {
    return this.#medium?.bytes ? [{ kind: this.#medium.kind, base64: btoa(this.#medium.bytes) }] : [];
  }

  view() {
    return [
      this.#medium && !this.#medium.bytes && h('p.caution', {}, `The ${this.#medium.kind} is too large to show. The command line gives all of it.`),
      this.#dropped > 0 && h('p.caution', {}, `Cut: the first ${counted(this.#dropped, 'character')} are not shown. The command line gives all of it.`),
      this.#pieces.length > 0 && h('pre.output', { tabindex: 0, 'aria-label': 'Output', rendered: followEnd },
        this.#pieces.map(({ key, stream, text }) => h('span', { key, class: stream }, plainLines(text)))),
    ];
  }
}
