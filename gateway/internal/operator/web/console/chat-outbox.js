// The messages that the gateway has not confirmed. They are sent in order, and again after a cut or a reload. Each has a
// key by which the gateway knows a repeat.

import { Lost } from './gateway.js';
import { changed, gateway, state } from './state.js';

/** @typedef {{idempotencyKey: string, sessionKey: string, message: string, problem?: string, storedAt?: number}} Outgoing */

const STORAGE_KEY = 'nodegate outbox';
const RETRY_MS = 250;
/** A confirmed message stays this long, or until the transcript has it. */
const LINGER_MS = 3000;

/** @type {Outgoing[]} */
let outbox = JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? '[]');
let sending = false;

function save() {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(outbox.filter((outgoing) => !outgoing.storedAt)));
  } catch {
    // Without room, they last only as long as the page.
  }
  changed();
}

/** @param {string} sessionKey */
export const outgoingTo = (sessionKey) => outbox.filter((outgoing) => outgoing.sessionKey === sessionKey);

/** @param {string | undefined} idempotencyKey */
export function forget(idempotencyKey) {
  if (!outbox.some((outgoing) => outgoing.idempotencyKey === idempotencyKey)) return;
  outbox = outbox.filter((outgoing) => outgoing.idempotencyKey !== idempotencyKey);
  save();
}

/**
 * @param {string} sessionKey
 * @param {string} message
 */
export function send(sessionKey, message) {
  // crypto.randomUUID exists only under HTTPS and on localhost.
  outbox.push({ idempotencyKey: crypto.getRandomValues(new Uint32Array(4)).join('-'), sessionKey, message });
  save();
  sendAll();
}

/** @param {Outgoing} outgoing One that the gateway has refused. */
export function sendAgain(outgoing) {
  outgoing.problem = undefined;
  sendAll();
}

async function sendAll() {
  if (sending) return;
  sending = true;
  for (let next; (next = outbox.find((outgoing) => !outgoing.problem && !outgoing.storedAt));) {
    if (state.connection === 'signed-out') outbox = [];
    else if (state.connection !== 'live' || !(await offer(next))) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    if (state.connection !== 'connecting') save();
  }
  sending = false;
}

/**
 * Reports whether the gateway has answered. The reply comes through the transcript.
 * @param {Outgoing} outgoing
 */
async function offer(outgoing) {
  const { idempotencyKey, sessionKey, message } = outgoing;
  const stored = new AbortController();
  try {
    await gateway.call('chat.send', { idempotencyKey, sessionKey, message }, () => stored.abort(), stored.signal);
    outgoing.storedAt = Date.now();
    setTimeout(() => forget(idempotencyKey), LINGER_MS);
  } catch (error) {
    if (error instanceof Lost || gateway.socket?.readyState !== WebSocket.OPEN) return false;
    outgoing.problem = /** @type {Error} */ (error).message;
  }
  return true;
}

sendAll();
