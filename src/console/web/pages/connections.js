import { connectionLink } from '../lib/address.js';
import { path } from '../lib/api.js';
import * as format from '../lib/format.js';
import { mainList } from '../lib/list.js';
import { countColumn, nameColumn, textColumn, vhostColumn } from '../lib/table.js';
import { badge, badges, pageHeader } from '../lib/widgets.js';

function nameOf({ name, user_provided_name: label, ssl }) {
  return [
    connectionLink(name),
    badges(label ? badge(format.text(label), 'accent') : null, ssl && badge('TLS', 'good')),
  ];
}

const COLUMNS = [
  nameColumn(nameOf),
  textColumn('User', 'user'),
  vhostColumn,
  textColumn('Node', 'node', 'minor'),
  countColumn('Channels', 'channels', 'minor'),
  {
    title: 'Since',
    sort: 'connected_at',
    kind: 'number minor',
    cell: (each) => format.time(each.connected_at),
  },
];

export function connectionsPage() {
  const { element, refresh } = mainList({
    noun: 'connections',
    address: (vhost) => (vhost ? path`vhosts/${vhost}/connections` : 'connections'),
    columns: COLUMNS,
    advice:
      'No client is connected. Point one at any node’s AMQP address, which the overview shows.',
  });
  return { content: [pageHeader('Connections'), element], refresh };
}
