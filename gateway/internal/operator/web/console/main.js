// The page around the views, and the one render.

import { accessView } from './access.js';
import { activityView } from './activity.js';
import { addDialog } from './add.js';
import { chatView } from './chat.js';
import { endUnasked, forgetAll } from './live.js';
import { nodeView } from './node.js';
import { nodesView } from './nodes.js';
import { overviewView } from './overview.js';
import { answerQuestion, code, empty, fitted, openNotice, openQuestion, restoreFocus } from './parts.js';
import { h, render } from './render.js';
import { followURL, linkTo, queried, route } from './route.js';
import { rulesView } from './rules.js';
import { changed, gateway, nameOf, renderNow, renderWith, state } from './state.js';
import { ignoreStrayInput } from './steady.js';
import { clockTime } from './text.js';
import { waitingView } from './waiting.js';

/** @type {Map<string, {title: string, show: () => import('./render.js').Child}>} */
const views = new Map(Object.entries({
  overview: { title: 'Overview', show: overviewView },
  nodes: { title: 'Nodes', show: () => (route.item ? nodeView(route.item) : nodesView()) },
  waiting: { title: 'Waiting', show: waitingView },
  rules: { title: 'Rules', show: rulesView },
  chat: { title: 'Chat', show: chatView },
  activity: { title: 'Activity', show: activityView },
  access: { title: 'Access', show: accessView },
}));

function header() {
  const waiting = state.house.pending.pending.length;
  const skip = () => /** @type {HTMLElement | null} */ (document.querySelector('h1'))?.focus();
  return h('header', {},
    state.heardAt > 0 && h('button.skip', { onclick: skip }, 'Skip to the content'),
    h('a.brand', { href: linkTo('overview') }, h('img', { src: 'icon.svg', alt: '', width: 24, height: 24 }), 'nodegate'),
    state.heardAt > 0 && [
      h('span.gateway-name', {}, fitted(state.house.status?.name ?? '')),
      h('nav', { 'aria-label': 'Views' }, [...views].map(([name, { title }]) =>
        h('a', { href: linkTo(name), 'aria-current': name === route.view && 'page' }, title, name === 'waiting' && waiting > 0 && h('span.badge.count', {}, waiting)))),
    ]);
}

function banner() {
  const lost = state.connection === 'connecting' && state.heardAt > 0;
  return h('div.banner', { role: 'alert' }, lost && h('p', {}, h('strong', {}, 'The gateway does not answer. '), `This is how things were at ${clockTime(state.heardAt)}. Reconnecting…`));
}

function content() {
  const why = state.signedOutBecause;
  if (state.connection === 'signed-out') {
    return empty(why ? 'Sign in again' : 'Sign in', why && `${why[0].toUpperCase()}${why.slice(1)}. `,
      'Run ', code('nodegate console'), ' on the gateway, and open the link that it prints.');
  }
  if (state.heardAt === 0) return empty('Connecting to the gateway…');
  return [views.get(route.view)?.show() ?? empty('There is no such page'), queried('add') && addDialog()];
}

function title() {
  const node = route.view === 'nodes' && state.house.nodes.get(route.item);
  return [node ? nameOf(node) : views.get(route.view)?.title, 'nodegate'].filter(Boolean).join(' · ');
}

function renderPage() {
  if (state.connection === 'signed-out') forgetAll();
  const stale = state.connection === 'connecting' && state.heardAt > 0;
  // The key gives each page elements of its own, so that none inherits another's focus or scrolling.
  const main = h('main', { key: `${route.view}/${route.item}`, class: stale && 'stale' }, content());
  render(document.body, [header(), banner(), main, openQuestion(), openNotice()], () => queueMicrotask(renderNow));
  document.title = title();
  endUnasked();
  restoreFocus();
}

/** Reports whether the URL is a link from "nodegate console", and if so uses it up. */
function signInFromURL() {
  const secret = new URLSearchParams(location.hash.slice(1)).get('signin');
  if (!secret) return false;
  location.replace(linkTo('overview'));
  gateway.signIn(secret);
  return true;
}

addEventListener('hashchange', signInFromURL);
addEventListener('hashchange', () => answerQuestion(false)); // Back means Cancel.
followURL(() => {
  renderNow();
  scrollTo(0, 0);
});
renderWith(renderPage);
ignoreStrayInput();
setInterval(changed, 10_000); // Times grow old.
if (!signInFromURL()) gateway.renew();
