import { exchangeLink, exchangePath, navigate } from '../lib/address.js';
import { api, path } from '../lib/api.js';
import { openForm } from '../lib/dialog.js';
import { checkField, jsonField, selectField, textField, vhostField } from '../lib/form.js';
import * as format from '../lib/format.js';
import { mainList } from '../lib/list.js';
import { countColumn, nameColumn, rateColumn, textColumn, vhostColumn } from '../lib/table.js';
import { badge, button, pageHeader } from '../lib/widgets.js';
import { featureBadges } from '../parts/settings.js';

const TYPES = ['direct', 'topic', 'fanout', 'headers', 'x-consistent-hash'];

function nameOf(exchange) {
  const waiting = exchange.messages_delayed;
  return [
    exchangeLink(exchange.vhost, exchange.name),
    waiting > 0 && badge(`${format.count(waiting)} waiting`, 'accent'),
    featureBadges(exchange),
  ];
}

const COLUMNS = [
  nameColumn(nameOf),
  vhostColumn,
  textColumn('Type', 'type'),
  countColumn('Bindings', 'bindings', 'minor'),
  rateColumn('In', 'publish_in'),
  rateColumn('Out', 'publish_out'),
];

async function openAdd() {
  openForm({
    title: 'Add an exchange',
    action: 'Add exchange',
    fields: [
      textField('name', 'Name', { required: true }),
      await vhostField(),
      selectField('type', 'Type', TYPES),
      jsonField('arguments', 'Arguments', { placeholder: '{"alternate-exchange": "unrouted"}' }),
      checkField('isDelayed', 'Delayed: hold each message as long as its x-delay header says'),
      checkField('durable', 'Durable', true),
      checkField('internal', 'Internal: only other exchanges may publish to it'),
    ],
    async submit({ vhost, name, isDelayed, ...exchange }) {
      const delayed = {
        type: 'x-delayed-message',
        arguments: { ...exchange.arguments, 'x-delayed-type': exchange.type },
      };
      await api.put(exchangePath(vhost, name), { ...exchange, ...(isDelayed && delayed) });
      navigate(exchangePath(vhost, name));
      return `Added the exchange “${name}”.`;
    },
  });
}

export function exchangesPage() {
  const { element, refresh } = mainList({
    noun: 'exchanges',
    address: (vhost) => (vhost ? path`exchanges/${vhost}` : 'exchanges'),
    columns: COLUMNS,
    advice: 'Your user has no virtual host. Ask an administrator for permissions in one.',
  });
  const actions = button('Add exchange', openAdd, { tone: 'primary' });
  return { content: [pageHeader('Exchanges', { actions }), element], refresh };
}
