// The connection to the gateway: signing in, renewing, reconnecting and calling.

import { parseExact } from './json.js';

const STORAGE_KEY = 'nodegate';
/** A frozen gateway takes a connection and never answers. */
const ANSWER_MS = 5000;
/** After these, only a new link helps. */
const SIGNED_OUT = ['TOKEN_EXPIRED', 'DEVICE_REVOKED', 'DEVICE_NOT_TRUSTED', 'UNAUTHORIZED'];

/**
 * @typedef {{token: string, deviceId: string, ttlMs: number}} Token
 * @typedef {'connecting' | 'open' | 'signed-out'} State
 * @typedef {{resolve: (payload: any) => void, reject: (error: Error) => void, onEvent?: (payload: any) => void}} Call
 */

/** @returns {Token | null} Tabs share it, so each sees the newest. */
const stored = () => JSON.parse(localStorage.getItem(STORAGE_KEY) ?? 'null');

/**
 * Gets a token. It throws if the gateway cannot be reached.
 * @param {string} path
 * @param {RequestInit} request
 * @returns {Promise<{token?: Token, error?: {code: string, message: string}}>}
 */
async function obtain(path, request) {
  const response = await fetch(path, { method: 'POST', signal: AbortSignal.timeout(ANSWER_MS), ...request });
  const body = await response.json();
  return response.ok ? { token: body } : body;
}

/** @param {Token} token */
const store = (token) => localStorage.setItem(STORAGE_KEY, JSON.stringify(token));

/** The error of a call that may or may not have reached the gateway. */
export class Lost extends Error {}

export class Gateway {
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {Map<string, Call>} */
  #calls = new Map();
  #lastId = 0;
  #retryMs = 250;
  #timer = 0;
  #signedOut = false;
  #onState;

  /** @param {(state: State, why?: string) => void} onState */
  constructor(onState) {
    this.#onState = onState;
    addEventListener('storage', () => { // Another tab has signed out or in.
      if (!stored()) this.#signOut();
      else if (this.#signedOut) this.renew();
    });
  }

  /** @param {string} secret That of a link from "nodegate console". */
  async signIn(secret) {
    const { token, error } = await obtain('signin', { body: JSON.stringify({ secret, deviceId: stored()?.deviceId }) })
      .catch(() => ({ token: undefined, error: { message: 'the gateway cannot be reached' } }));
    if (token) store(token);
    await this.renew(error?.message);
  }

  /** The id under which the gateway trusts this browser. */
  get deviceId() {
    return stored()?.deviceId;
  }

  get socket() {
    return this.#socket;
  }

  /** Ends this browser's access, in all its tabs. If the gateway is away, forgetting the only token has to do. */
  async signOut() {
    // Revoking closes the socket, perhaps before the answer.
    await this.call('devices.revoke', { deviceId: this.deviceId }).catch(() => {});
    localStorage.removeItem(STORAGE_KEY);
    this.#signOut();
  }

  /**
   * Gives up a socket, unless another has taken its place, and connects anew. It does not wait for the close, which a
   * frozen gateway would never confirm.
   * @param {WebSocket | undefined} socket
   */
  reconnect(socket) {
    if (!socket || socket !== this.#socket) return;
    this.#drop();
    this.#retry();
  }

  #drop() {
    const socket = this.#socket;
    this.#socket = undefined;
    if (socket) socket.onopen = socket.onmessage = socket.onclose = null;
    socket?.close();
    for (const call of this.#calls.values()) call.reject(new Lost('The connection to the gateway was lost.'));
    this.#calls.clear();
  }

  /**
   * Swaps the token for a fresh one, and connects with it unless that is done.
   * Unlike a refused upgrade, a refused renewal tells why.
   * @param {string} [why] What to say if there is no good token.
   */
  async renew(why) {
    clearTimeout(this.#timer);
    this.#signedOut = false;
    const old = stored();
    if (!old) return this.#signOut(why);
    const { token, error } = await obtain('api/token.refresh', { headers: { Authorization: `Bearer ${old.token}` } })
      .catch(() => ({ token: undefined, error: undefined }));
    if (!stored()) return this.#signOut(); // That has happened meanwhile.
    if (error && error.code !== 'UNAVAILABLE') return this.#signOut(why ?? error.message);
    if (!token) return this.#retry();
    store(token);
    if (this.#socket) this.#send({ type: 'auth', token: token.token });
    else this.#connect(token);
    this.#renewIn(Math.min(token.ttlMs / 2, 3600_000));
  }

  /** @param {number} ms */
  #renewIn(ms) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.renew(), ms);
  }

  #retry() {
    if (!this.#socket) this.#onState('connecting');
    this.#renewIn(this.#retryMs);
    this.#retryMs = Math.min(2 * this.#retryMs, 5000);
  }

  /** @param {string} [why] */
  #signOut(why) {
    clearTimeout(this.#timer);
    this.#drop();
    this.#signedOut = true;
    this.#onState('signed-out', why);
  }

  /** @param {Token} token */
  #connect({ token, deviceId }) {
    const url = new URL(`bridge?${new URLSearchParams({ token, deviceId })}`, location.href);
    url.protocol = url.protocol.replace('http', 'ws');
    const socket = (this.#socket = new WebSocket(url));
    socket.onopen = () => {
      this.#retryMs = 250;
      this.#onState('open');
    };
    socket.onmessage = (message) => this.#receive(parseExact(message.data));
    socket.onclose = () => this.reconnect(socket);
    setTimeout(() => socket.readyState === WebSocket.CONNECTING && this.reconnect(socket), ANSWER_MS);
  }

  /** @param {{type: string, id?: string, code?: string, message?: string, details?: object, payload?: unknown}} frame */
  #receive({ type, id = '', code = '', message, details, payload }) {
    const call = this.#calls.get(id);
    if (type === 'ping') this.#send({ type: 'pong' });
    else if (type === 'event') call?.onEvent?.(payload);
    else if (call) {
      this.#calls.delete(id);
      if (type === 'error') call.reject(Object.assign(new Error(message), { code, details }));
      else call.resolve(payload);
    } else if (SIGNED_OUT.includes(code)) this.reconnect(this.#socket); // Another tab may have a newer token.
  }

  /** @param {object} frame */
  #send(frame) {
    const open = this.#socket?.readyState === WebSocket.OPEN;
    if (open) this.#socket?.send(JSON.stringify(frame));
    return open;
  }

  /**
   * Runs an operation. One that streams calls onEvent until it ends or signal fires.
   * @param {string} method
   * @param {object} [params]
   * @param {(payload: any) => void} [onEvent]
   * @param {AbortSignal} [signal]
   * @returns {Promise<any>}
   */
  call(method, params = {}, onEvent = undefined, signal = undefined) {
    const id = String(++this.#lastId);
    return new Promise((resolve, reject) => {
      if (!this.#send({ type: 'req', id, method, params })) throw new Error('The gateway is not connected.');
      this.#calls.set(id, { resolve, reject, onEvent });
      signal?.addEventListener('abort', () => {
        this.#calls.delete(id);
        this.#send({ type: 'cancel', id });
        resolve(undefined);
      });
    });
  }
}
