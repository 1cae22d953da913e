import { activityView } from './activity.js';
import { chatView } from './chat.js';
import { code, empty, fill, foreign, h } from './dom.js';
import { Gateway } from './gateway.js';
import { nodesView } from './nodes.js';
import { ignoreStrayInput } from './steady.js';
import { waitingView } from './waiting.js';

const [main, nav, connection] = ['main', 'nav', '#connection'].map((selector) => /** @type {HTMLElement} */ (document.querySelector(selector)));
const gateway = new Gateway(showState);
const waitingCount = h('span.tag.count');
const activity = activityView(gateway);

/** @type {Record<string, import('./types.js').View>} */
const views = {
  waiting: waitingView(gateway, (count) => fill(waitingCount, count > 0 && String(count))),
  nodes: nodesView(gateway),
  chat: chatView(gateway),
  activity,
};
const links = Object.entries(views).map(([name, view]) => h('a', { href: `#${name}` }, view.title, name === 'waiting' && waitingCount));
fill(nav, ...links);

const current = () => Object.entries(views).find(([name]) => location.hash === `#${name}`)?.[1] ?? views.waiting;

/** A failure means that the connection is gone, which the header shows. */
async function refresh() {
  if (!nav.hidden && !document.hidden) await Promise.allSettled([...new Set([views.waiting, current()])].map((view) => view.refresh()));
}

let refreshDue = false;
/** Refreshes once for a whole burst of events. */
function refreshSoon() {
  if (refreshDue) return;
  refreshDue = true;
  setTimeout(() => {
    refreshDue = false;
    refresh();
  }, 250);
}

function route() {
  const secret = new URLSearchParams(location.hash.slice(1)).get('signin');
  if (secret) {
    history.replaceState(null, '', location.pathname);
    gateway.signIn(secret).catch(() => showState('signed-out', 'the gateway cannot be reached'));
    return true;
  }
  if (nav.hidden) return false;
  Object.values(views).forEach((view, i) => { links[i].ariaCurrent = view === current() ? 'page' : null; });
  if (!current().element.isConnected) fill(main, current().element);
  document.title = `${current().title} · nodegate`;
  refresh();
  return false;
}

/**
 * @param {import('./gateway.js').State} state
 * @param {string} [why]
 */
function showState(state, why) {
  fill(connection, state === 'connecting' && h('span.tag.bad', {}, 'Reconnecting…'));
  if (state === 'signed-out') {
    nav.hidden = true;
    fill(main, empty(why ? 'Sign in again' : 'Sign in', why && `${why[0].toUpperCase()}${why.slice(1)}. `,
      'Run ', code('nodegate console'), ' on the gateway, and open the link that it prints.'));
  } else if (state === 'open') {
    nav.hidden = false;
    gateway.call('status').then((status) => fill(connection, foreign(status.name)), () => {});
    activity.follow(refreshSoon);
    route();
  }
}

ignoreStrayInput();
addEventListener('hashchange', route);
document.addEventListener('visibilitychange', refresh);
setInterval(refresh, 10_000); // Requests expire, and times grow old, without an event.
if (!route()) gateway.renew();
