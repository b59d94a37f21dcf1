// The cluster's health, which every page shows. It is asked for at least twice a second.

import { api } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { poll } from '../lib/poll.js';
import { badge, notice } from '../lib/widgets.js';

const INTERVAL_MS = 400;
const TIMEOUT_MS = 3000;

/** `status` is the last answer of /api/cluster. A `change` event follows each attempt. */
export const cluster = Object.assign(new EventTarget(), { status: null, isAnswering: true });

export function watchCluster() {
  poll(async () => {
    const status = await api.get('cluster', {}, { timeoutMs: TIMEOUT_MS }).catch(() => null);
    cluster.isAnswering = status !== null;
    cluster.status = status ?? cluster.status;
    cluster.dispatchEvent(new Event('change'));
  }, INTERVAL_MS);
}

const hostOf = (address) => address.slice(0, address.lastIndexOf(':'));

/** Under HTTPS, other nodes are taken to use this port, as plain HTTP would expose the password. */
function consoleOf({ address, http_address: http }) {
  if (location.protocol === 'https:') return `https://${hostOf(address)}:${location.port || 443}`;
  const isWildcard = ['', '0.0.0.0', '[::]'].includes(hostOf(http));
  return http && `http://${isWildcard ? hostOf(address) + http.slice(hostOf(http).length) : http}`;
}

function otherConsoles({ members, node_id: ownId }) {
  const others = members.filter((member) => member.node_id !== ownId && consoleOf(member));
  const reachable = others.filter((member) => member.reachable);
  const offered = reachable.length > 0 ? reachable : others;
  return (
    offered.length > 0 &&
    h(
      'p.elsewhere',
      'Carry on at',
      offered.map((member) =>
        h('a', { href: `${consoleOf(member)}/${location.hash}` }, `node ${member.node_id}`),
      ),
    )
  );
}

function memberNotices(member, status) {
  const name = `Node ${member.node_id}`;
  if (!member.reachable) {
    return (
      status.serving &&
      notice(
        'warning',
        h('strong', `${name} is unreachable.`),
        ` Node ${status.leader_id} leads, and the cluster still confirms messages.`,
        ' Start the node again or replace it.',
      )
    );
  }
  return member.alarms.map((alarm) =>
    notice(
      'danger',
      h('strong', `${name} is short of ${alarm}.`),
      ` Free some ${alarm}, or consume or purge messages.`,
    ),
  );
}

export function clusterNotices() {
  const { status, isAnswering } = cluster;
  if (!isAnswering) {
    const name = status ? `Node ${status.node_id}` : 'The node';
    return notice(
      'danger',
      h('strong', `${name}, which serves this page, is not answering.`),
      ' What you see is out of date, and will refresh when the node is back.',
      status && otherConsoles(status),
    );
  }
  if (status.leader_id === null || !status.serving) {
    const state = status.leader_id === null ? 'has no leader' : 'is not serving yet';
    return notice(
      'danger',
      h('strong', `Node ${status.node_id} ${state}.`),
      ' It confirms nothing until it is in step with a majority.',
      ' If this lasts, check that the nodes run and can reach each other.',
      otherConsoles(status),
    );
  }
  return [
    status.alarm && notice('danger', h('strong', 'Publishers are blocked: '), `${status.alarm}.`),
    status.members.map((member) => memberNotices(member, status)),
  ];
}

export function clusterBadge() {
  const { status, isAnswering } = cluster;
  if (!isAnswering) return badge('No answer', 'danger');
  if (status.leader_id === null) return badge('No leader', 'danger');
  if (status.alarm) return badge('Publishers blocked', 'danger');
  const up = status.members.filter((member) => member.reachable).length;
  return badge(
    `${up} of ${status.members.length} up`,
    up === status.members.length ? 'good' : 'warning',
  );
}
