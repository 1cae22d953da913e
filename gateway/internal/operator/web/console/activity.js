import { empty, fill, foreign, h } from './dom.js';

const KEPT = 200;
const TROUBLE = ['refused', 'rejected', 'revoked', 'turn-failed', 'exec.denied'];

/** @param {import('./types.js').AuditEvent} event */
function line({ ts, kind, message, payload }) {
  const when = new Date(ts).toLocaleString([], { month: 'short', day: 'numeric', hour: '2-digit', minute: '2-digit', second: '2-digit', hourCycle: 'h23' });
  const text = payload === undefined ? message : `${message} ${JSON.stringify(payload).slice(0, 300)}`;
  return h('div.event', {}, h('span.dim', {}, when), h(TROUBLE.includes(kind) ? 'span.tag.bad' : 'span.tag', {}, kind), foreign(text));
}

/**
 * @param {string} title
 * @param {number[]} counts One for each minute.
 */
function plot(title, counts) {
  const svg = (/** @type {string} */ tag, /** @type {Record<string, string>} */ attributes) => {
    const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return element;
  };
  const [peak, total] = [Math.max(...counts), counts.reduce((sum, count) => sum + count)];
  const chart = svg('svg', { class: `plot ${title.toLowerCase()}`, viewBox: `0 0 ${counts.length} 1`, preserveAspectRatio: 'none', 'aria-hidden': 'true' });
  chart.append(svg('path', { d: counts.map((count, i) => (count ? `M${i} 1h.8v${-Math.max(count / peak, 0.04)}h-.8z` : '')).join('') }));
  return h('section', {}, h('div.row.spread', {}, h('h3', {}, title), h('span.dim', {}, total ? `${total} in all, at most ${peak} a minute` : 'none')),
    chart, h('div.row.spread.dim', {}, h('span', {}, 'an hour ago'), h('span', {}, 'now')));
}

/**
 * @param {import('./gateway.js').Gateway} gateway
 * @returns {import('./types.js').View & {follow: (onEvent: () => void) => void}}
 */
export function activityView(gateway) {
  /** @type {import('./types.js').AuditEvent[]} */
  let events = [];
  const [plots, trail] = [h('div.card.columns'), h('div')];

  return {
    title: 'Activity',
    element: h('div.stack', {}, plots, trail),
    async refresh() {
      /** @type {{minutes: {connections: number, invokes: number}[]}} */
      const { minutes } = await gateway.call('events.activity');
      fill(plots, plot('Connections', minutes.map((m) => m.connections)), plot('Invokes', minutes.map((m) => m.invokes)));
      fill(trail, events.length > 0 ? h('div.card.list', {}, ...events.map(line).reverse())
        : empty('Nothing has happened yet', 'Pairings, connections, refusals and invokes are listed here as they happen.'));
    },
    /** Follows the trail until the connection ends. */
    follow(onEvent) {
      events = [];
      gateway.call('events.follow', { limit: KEPT }, (event) => {
        if (events.push(event) > KEPT) events.shift();
        onEvent();
      }).catch(() => {});
    },
  };
}
