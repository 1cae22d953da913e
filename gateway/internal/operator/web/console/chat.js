// Chat: the sessions, one's transcript as the gateway has it, and a box to write in.

import { bubble, conversation, isThisBrowser, speakerName, typed } from './chat-messages.js';
import { forget, outgoingTo, send, sendAgain } from './chat-outbox.js';
import { goToEnd, isAtEnd, settle } from './chat-scroll.js';
import { currentKey, describe, kindBadge, linkToSession, listedSessions, sessionList, shortKey } from './chat-sessions.js';
import { action, follow, remember } from './live.js';
import { bound, confirmed, empty, fitted, foreign, pageHead, problem, whileBusy } from './parts.js';
import { h } from './render.js';
import { gateway, state } from './state.js';

/**
 * @typedef {import('./chat-messages.js').Message} Message
 * @typedef {import('./chat-messages.js').Run} Run
 * @typedef {{sessionId: string, messages: Message[], more: boolean, runs: Run[]}} Transcript
 */

const PAGE = 50;

const READERS = {
  main: 'All nodes share this session: phones show it, and every node with the scope read can read along.',
  shared: 'Every node with the scope read can open this session and read along.',
  private: 'This session is private to its node. No other node can read it.',
  rule: 'These are the turns of a rule. No node can read them.',
  archive: 'This transcript was put aside. No node can read it.',
};

/** What is known of the session on screen. It is forgotten when the user leaves that. */
class OpenSession {
  limit = PAGE;
  /** @type {Transcript | undefined} */
  transcript;
  /** @type {HTMLElement | undefined} */
  scroller;

  /** @param {string} key */
  constructor(key) {
    this.key = key;
  }

  /**
   * @param {(value: true) => void} onChange
   * @param {AbortSignal} signal
   */
  follow(onChange, signal) {
    const { sessionId, messages = [] } = this.transcript ?? {};
    /** @type {Map<number | undefined, Message>} */
    let known = new Map(messages.map((message) => [message.id, message]));
    return gateway.call('chat.follow', { sessionKey: this.key, limit: this.limit, sessionId, have: [...known.keys()] }, ({ message, view }) => {
      if (message) {
        known.set(message.id, message);
        return;
      }
      /** @type {Message[]} */
      const newest = view.ids.map((/** @type {number} */ id) => known.get(id));
      known = new Map(newest.map((one) => [one.id, one]));
      for (const one of newest) if (isThisBrowser(one.speaker)) forget(one.body.idempotencyKey);
      this.transcript = { ...view, messages: [...this.#stillRead(view, newest[0]), ...newest] };
      onChange(true);
    }, signal);
  }

  /**
   * Returns the messages that newer ones have pushed out while the user has scrolled up.
   * @param {{sessionId: string, more: boolean}} view
   * @param {Message | undefined} first
   */
  #stillRead({ sessionId, more }, first) {
    const old = this.transcript;
    if (!old || old.sessionId !== sessionId || !more || isAtEnd(this.scroller)) return [];
    return old.messages.slice(0, Math.max(0, old.messages.findIndex((message) => message.id === first?.id)));
  }
}

/** @param {string} key */
function openSession(key) {
  const open = remember('open session', () => ({ session: new OpenSession(key) }));
  const { scroller } = open.session;
  if (open.session.key !== key || (scroller && !scroller.isConnected)) open.session = new OpenSession(key);
  return open.session;
}

export function chatView() {
  const key = currentKey();
  const session = openSession(key);
  const followed = follow(`chat ${session.limit} ${key}`, (set, signal) => session.follow(set, signal));
  const list = listedSessions();
  const { name, kind } = describe(list.sessions.find((listed) => shortKey(listed.key) === key) ?? { key });
  const writable = kind !== 'rule' && kind !== 'archive';
  return [
    pageHead('Chat', h('button', { onclick: beginSession }, 'New session')),
    h('div.chat', {},
      sessionList(list),
      h('section.card.conversation', { key },
        h('div.line', {}, h('h2.line', {}, fitted(name)), kindBadge(kind), session.transcript?.sessionId && management(key, name, kind)),
        h(kind === 'main' ? 'p.caution.readers' : 'p.dim', {}, READERS[kind]),
        transcriptOf(session, writable),
        problem(followed.problem || action(`chat ${key}`).problem || action(`stop ${key}`).problem),
        runBar(session),
        writable && composer(session))),
  ];
}

const focusComposer = () => /** @type {HTMLElement | null} */ (document.querySelector('.composer textarea') ?? document.querySelector('.transcript'))?.focus();

function beginSession() {
  addEventListener('hashchange', () => setTimeout(focusComposer), { once: true });
  const localTime = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000).toISOString();
  location.hash = linkToSession(`chat-${localTime.slice(0, 19).replace('T', '-').replaceAll(':', '')}`);
}

/**
 * @param {string} sessionKey
 * @param {string} name
 * @param {string} kind
 */
function management(sessionKey, name, kind) {
  const work = action(`chat ${sessionKey}`);
  const button = (/** @type {string} */ label, /** @type {string} */ method, /** @type {string} */ effect) => h('button.small', {
    ...whileBusy(work),
    onclick: work.handler(async () => (await confirmed(label, `${label} the session `, h('strong', {}, foreign(name)), `? ${effect}`)) && gateway.call(method, { sessionKey })),
  }, label);
  const kept = 'Its runs are stopped, and its messages move to Archived.';
  return h('div.row.aside', {},
    kind !== 'archive' && button('Reset', 'sessions.reset', kept),
    kind !== 'main' && button('Delete', 'sessions.delete', kind === 'archive' ? 'Its messages are erased for good.' : kept));
}

/**
 * @param {OpenSession} session
 * @param {boolean} writable
 */
function transcriptOf(session, writable) {
  const { transcript, key } = session;
  const outgoing = outgoingTo(key);
  const rendered = (/** @type {HTMLElement} */ element) => settle((session.scroller = element));
  const progressOf = (/** @type {Run} */ run) => (run.started
    ? h('p.dim.working', {}, 'Answering…')
    : h('div.row.steady', {}, h('span.dim', {}, 'Waits for the turn before it'), stopButton(key, run, 'Withdraw')));
  const showOlder = () => { session.limit = (transcript?.messages.length ?? 0) + PAGE; };
  return h('div.transcript-frame', {},
    h('div.transcript', { role: 'log', tabindex: 0, 'aria-label': 'Transcript', rendered, onscroll: () => session.scroller && settle(session.scroller) }, h('div.stack', {},
      transcript?.more && h('button.small.older', { onclick: showOlder }, 'Older messages'),
      !transcript && h('p.dim', {}, 'Loading…'),
      transcript?.messages.length === 0 && outgoing.length === 0 && empty('No messages yet', writable && 'Write below to ask the agent.'),
      transcript && conversation(transcript.messages, transcript.runs, progressOf),
      outgoing.map(unconfirmed))),
    !isAtEnd(session.scroller) && h('button.small.to-end', { onclick: () => { goToEnd(session.scroller); session.scroller?.focus(); } }, 'Go to the end'));
}

/** @param {string} key */
const draftOf = (key) => remember(`draft ${key}`, () => ({ text: '' }));

/** @param {import('./chat-outbox.js').Outgoing} outgoing */
function unconfirmed(outgoing) {
  const edit = () => {
    const draft = draftOf(outgoing.sessionKey);
    draft.text = [outgoing.message, draft.text].filter(Boolean).join('\n\n');
    forget(outgoing.idempotencyKey);
    focusComposer();
  };
  const waiting = state.connection === 'live' ? 'Sending…' : 'Will be sent when the gateway is back';
  return bubble(outgoing.idempotencyKey, true, [h('strong', {}, 'You'), h('span', {}, outgoing.problem ? 'Not sent' : waiting)], typed(outgoing.message),
    outgoing.problem && [problem(outgoing.problem), h('div.row', {},
      h('button.small', { onclick: () => { sendAgain(outgoing); focusComposer(); } }, 'Send again'), h('button.small', { onclick: edit }, 'Edit'))]);
}

/**
 * @param {string} sessionKey
 * @param {Run} run
 * @param {string} label
 */
function stopButton(sessionKey, { runId, speaker }, label) {
  const stop = action(`stop ${sessionKey}`);
  const onclick = stop.handler(async () => {
    // Another's run may have taken the place of the one that the user aimed at.
    if (!isThisBrowser(speaker) && !(await confirmed(`${label} their turn`, 'This turn is not yours. It was asked for by ', h('span.row', {}, speakerName(speaker))))) return;
    await gateway.call('chat.abort', { sessionKey, runId });
    focusComposer();
  });
  return h('button.small.danger', { key: runId, ...whileBusy(stop), onclick }, label);
}

/** @param {OpenSession} session Shows the run that is being answered, wherever the transcript is scrolled to. */
function runBar({ key, transcript }) {
  const run = transcript?.runs.find(({ started }) => started);
  const whom = run && (isThisBrowser(run.speaker) ? 'you' : speakerName(run.speaker));
  return run && h('div.line.run', {}, h('span.line.dim', {}, h('span.unbroken', {}, 'Answering'), whom), h('span.aside', {}, stopButton(key, run, 'Stop')));
}

/** @param {OpenSession} session */
function composer(session) {
  const draft = draftOf(session.key);
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    if (!draft.text.trim()) return;
    send(session.key, draft.text.trim());
    draft.text = '';
    goToEnd(session.scroller);
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => event.key === 'Enter' && !event.shiftKey && !event.isComposing && submit(event);
  const onbeforeinput = (/** @type {InputEvent} */ event) => event.inputType === 'insertLineBreak' && !draft.text && event.preventDefault();
  return h('form.composer', { onsubmit: submit },
    h('textarea.grow', { ...bound(draft, 'text'), rows: 1, dir: 'auto', placeholder: 'Message the agent', 'aria-label': 'Message', onkeydown, onbeforeinput }),
    h('button.primary', {}, 'Send'));
}
