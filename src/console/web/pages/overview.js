import { link } from '../lib/address.js';
import { api } from '../lib/api.js';
import { liveChart } from '../lib/chart.js';
import { h, show } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { badge, badges, card, facts, figures, muted, pageHeader } from '../lib/widgets.js';
import { cluster } from '../parts/cluster.js';
import { dropsByReason } from '../parts/drops.js';
import { trafficCharts } from '../parts/traffic.js';

const history = { rates: [], latency: [] };

function roleOf(member, status) {
  const isOwn = member.node_id === status.node_id;
  if (!cluster.isAnswering) return isOwn ? ['Not answering', 'danger'] : ['Unknown'];
  if (!member.reachable) return ['Unreachable', 'danger'];
  if (member.leader) return ['Leader', 'good'];
  if (status.leader_id === null) return ['No leader', 'warning'];
  return member.voter ? ['Follower'] : ['Joining', 'warning'];
}

function nodeCard(member, status) {
  const [role, tone] = roleOf(member, status);
  const known = (text) => (member.reachable ? text : muted(format.NOTHING));
  return h(
    'section.card.node',
    { key: member.node_id, class: tone, 'aria-label': `Node ${member.node_id}` },
    h(
      'header',
      h(
        'h2',
        `Node ${member.node_id} `,
        member.node_id === status.node_id && muted('serves this page'),
      ),
      badges(
        member.alarms.map((alarm) => badge(`${alarm} alarm`, 'danger')),
        badge(role, tone),
      ),
    ),
    facts(
      ['AMQP', member.amqp_address || format.NOTHING],
      [
        'Lag',
        known(
          `${format.count(member.lag_entries)} ${member.lag_entries === 1 ? 'entry' : 'entries'}`,
        ),
      ],
      [
        'Memory',
        known(
          `${format.bytes(member.memory_used_bytes)} of ${format.bytes(member.memory_max_bytes)}`,
        ),
      ],
      [
        'Disk',
        known(
          `${format.bytes(member.disk_used_bytes)}, ${format.bytes(member.disk_free_bytes)} free`,
        ),
      ],
      ['Up for', known(format.duration(member.uptime_ms))],
      ['Safe to stop', known(format.yesOrNo(member.safe_to_stop))],
    ),
  );
}

function totalsOf({ object_totals: objects, queue_totals: depths }) {
  const linked = (address) => link(address, format.count(objects[address]));
  return figures(
    ['Messages', format.count(depths.messages)],
    ['Delayed', format.count(depths.messages_delayed)],
    ['Queues', linked('queues')],
    ['Exchanges', linked('exchanges')],
    ['Connections', linked('connections')],
    ['Consumers', format.count(objects.consumers)],
  );
}

function logFacts(status) {
  return facts(
    ['Term', format.count(status.term)],
    ['Committed entries', format.count(status.commit_index)],
    ['Last snapshot at', status.snapshot_index ? format.count(status.snapshot_index) : 'None yet'],
    ['Median fsync on this node', format.duration(status.fsync_latency.p50_us / 1000)],
  );
}

/** The node repeats its last percentiles while it is idle, which the chart shows as a gap. */
function latencyChart() {
  const chart = liveChart(
    'Confirm latency on this node',
    ['Median', '99th percentile'],
    { formatValue: format.duration, formatTick: format.duration, precision: 1 },
    history.latency,
  );
  let lastCount = Infinity;
  function add({ count, p50_us: median, p99_us: tail }) {
    chart.add(...[median, tail].map((us) => (count > lastCount ? us / 1000 : null)));
    lastCount = count;
  }
  return { element: chart.element, add };
}

export function overviewPage(names, signal) {
  const [about, nodes, totals, drops, log] = ['span', 'div.thirds', 'div', 'div', 'div'].map(
    (tag) => h(tag),
  );
  const traffic = trafficCharts(history.rates);
  const latency = latencyChart();

  function showCluster() {
    const { status } = cluster;
    if (!status) return;
    show(
      nodes,
      status.members.map((member) => nodeCard(member, status)),
    );
    show(log, logFacts(status));
  }
  cluster.addEventListener('change', showCluster, { signal });
  showCluster();

  async function refresh() {
    const overview = await api.get('overview', traffic.query());
    show(about, muted(`Cluster “${overview.cluster_name}” · Warren ${overview.product_version}`));
    show(totals, totalsOf(overview));
    show(drops, dropsByReason(overview.drops));
    traffic.add(overview, overview.queue_totals);
    if (cluster.status) latency.add(cluster.status.commit_latency);
  }

  const content = [
    pageHeader('Overview', { actions: about }),
    nodes,
    totals,
    h('div.thirds', traffic.elements, latency.element),
    h('div.halves', card('Drops by reason', drops), card('Replicated log', log)),
  ];
  return { content, refresh };
}
