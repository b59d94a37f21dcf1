import { link } from '../lib/address.js';
import { api, path } from '../lib/api.js';
import { openForm } from '../lib/dialog.js';
import { numberField, selectField, textField } from '../lib/form.js';
import * as format from '../lib/format.js';
import { mainList } from '../lib/list.js';
import { buttonsColumn, countColumn, rateColumn, textColumn } from '../lib/table.js';
import { button, pageHeader, rowButton } from '../lib/widgets.js';
import { askDelete } from '../parts/objects.js';

const LIMITS = { 'max-connections': 'Most connections', 'max-queues': 'Most queues' };

const vhostPath = (name) => path`vhosts/${name}`;

async function saveLimits(name, before, after) {
  for (const limit of Object.keys(LIMITS).filter((each) => before[each] !== after[each])) {
    const address = path`vhost-limits/${name}/${limit}`;
    await (after[limit] === undefined
      ? api.delete(address)
      : api.put(address, { value: after[limit] }));
  }
}

async function openVhost(vhost) {
  const limits = (vhost && (await api.get(path`vhost-limits/${vhost.name}`))[0]?.value) ?? {};
  openForm({
    title: vhost ? `Edit the virtual host “${vhost.name}”` : 'Add a virtual host',
    action: 'Save',
    fields: [
      !vhost && textField('name', 'Name', { required: true }),
      textField('description', 'Description', { value: vhost?.description }),
      selectField('type', 'Default queue type', ['classic', 'quorum'], {
        value: vhost?.default_queue_type,
      }),
      ...Object.entries(LIMITS).map(([limit, label]) =>
        numberField(limit, label, { min: -1, value: limits[limit], placeholder: 'No limit' }),
      ),
    ],
    async submit({ name = vhost.name, description, type, ...chosenLimits }) {
      const body = { description, default_queue_type: type, tags: vhost?.tags };
      await (vhost ? api.put : api.add)(vhostPath(name), body);
      await saveLimits(name, limits, chosenLimits);
      return `Saved the virtual host “${name}”.`;
    },
  });
}

function buttonsOf(vhost) {
  const { name } = vhost;
  const consequence =
    `Its queues, exchanges, policies and ${format.plural(vhost.messages, 'message')} go with it.` +
    ' Its connections are closed. This cannot be undone.';
  return [
    rowButton('Edit', name, () => openVhost(vhost)),
    rowButton('Delete', name, () =>
      askDelete({ noun: 'virtual host', name, address: vhostPath(name), consequence }),
    ),
  ];
}

const COLUMNS = [
  { title: 'Name', sort: 'name', cell: ({ name }) => link(path`queues?vhost=${name}`, name) },
  textColumn('Description', 'description', 'minor'),
  countColumn('Ready', 'messages_ready'),
  countColumn('Unacked', 'messages_unacknowledged', 'minor'),
  rateColumn('In', 'publish'),
  rateColumn('Out', 'deliver_get'),
  buttonsColumn(buttonsOf),
];

export function vhostsPage() {
  const { element, refresh } = mainList({
    noun: 'virtual hosts',
    address: () => 'vhosts',
    columns: COLUMNS,
    advice: 'There is no virtual host, so no client can connect. Add one named /.',
  });
  const actions = button('Add virtual host', () => openVhost(), { tone: 'primary' });
  return { content: [pageHeader('Virtual hosts', { actions }), element], refresh };
}
