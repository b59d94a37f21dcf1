import { navigate, queueLink, queuePath } from '../lib/address.js';
import { api, path } from '../lib/api.js';
import { openForm } from '../lib/dialog.js';
import { checkField, jsonField, textField, vhostField } from '../lib/form.js';
import * as format from '../lib/format.js';
import { mainList } from '../lib/list.js';
import { countColumn, nameColumn, rateColumn, vhostColumn } from '../lib/table.js';
import { button, muted, pageHeader } from '../lib/widgets.js';
import { featureBadges } from '../parts/settings.js';

const COLUMNS = [
  nameColumn((queue) => [queueLink(queue.vhost, queue.name), featureBadges(queue)]),
  vhostColumn,
  countColumn('Ready', 'messages_ready'),
  countColumn('Unacked', 'messages_unacknowledged'),
  {
    title: 'Oldest',
    sort: 'oldest_message_age_ms',
    kind: 'number minor',
    cell: ({ oldest_message_age_ms: age }) =>
      age === null ? muted(format.NOTHING) : format.duration(age),
  },
  countColumn('Consumers', 'consumers', 'minor'),
  rateColumn('In', 'publish'),
  rateColumn('Out', 'deliver_get'),
];

async function openAdd() {
  openForm({
    title: 'Add a queue',
    action: 'Add queue',
    fields: [
      textField('name', 'Name', { required: true }),
      await vhostField(),
      jsonField('arguments', 'Arguments', {
        placeholder: '{"x-max-priority": 5}',
        hint: 'Arguments are fixed for good. A policy can set TTLs and limits, and can be changed.',
      }),
      checkField('durable', 'Durable', true),
      checkField('auto_delete', 'Delete it when its last consumer leaves'),
    ],
    async submit({ vhost, name, ...queue }) {
      await api.put(queuePath(vhost, name), queue);
      navigate(queuePath(vhost, name));
      return `Added the queue “${name}”.`;
    },
  });
}

export function queuesPage() {
  const { element, refresh } = mainList({
    noun: 'queues',
    address: (vhost) => (vhost ? path`queues/${vhost}` : 'queues'),
    columns: COLUMNS,
    advice: 'No queues yet. Declare one from a client, add one here, or import definitions.',
  });
  const actions = button('Add queue', openAdd, { tone: 'primary' });
  return { content: [pageHeader('Queues', { actions }), element], refresh };
}
