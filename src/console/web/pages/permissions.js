import { api, path } from '../lib/api.js';
import { openForm } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { selectField, textField, vhostField } from '../lib/form.js';
import { mainList, partList } from '../lib/list.js';
import { buttonsColumn, textColumn } from '../lib/table.js';
import { button, card, muted, pageHeader, rowButton } from '../lib/widgets.js';
import { askDelete } from '../parts/objects.js';

const ON_RESOURCES = {
  noun: 'permissions',
  address: 'permissions',
  rights: { configure: 'Configure', write: 'Write', read: 'Read' },
  help: 'Each is a regular expression over queue and exchange names. Empty allows nothing.',
  consequence: 'The user can no longer use this virtual host.',
};

const ON_TOPICS = {
  noun: 'topic permissions',
  address: 'topic-permissions',
  hasExchange: true,
  rights: { write: 'Write', read: 'Read' },
  help: 'Each is a regular expression over the routing keys of one topic exchange.',
  consequence: 'The user may then use every routing key of this exchange.',
};

const addressOf = (kind, { vhost, user }) => kind.address + path`/${vhost}/${user}`;

async function subjectFields(kind) {
  const users = (await api.get('users', { columns: 'name' })).map(({ name }) => name);
  return [
    selectField('user', 'User', users),
    await vhostField(),
    kind.hasExchange && textField('exchange', 'Exchange', { required: true }),
  ];
}

async function openGrant(kind, existing) {
  openForm({
    title: existing
      ? `Edit the ${kind.noun} of “${existing.user}” in “${existing.vhost}”`
      : `Grant ${kind.noun}`,
    text: kind.help,
    action: 'Save',
    fields: [
      ...(existing ? [] : await subjectFields(kind)),
      ...Object.entries(kind.rights).map(([right, label]) =>
        textField(right, label, { value: existing?.[right] ?? '.*' }),
      ),
    ],
    async submit(values) {
      const grant = { ...existing, ...values };
      await api.put(addressOf(kind, grant), grant);
      return `Saved the ${kind.noun} of “${grant.user}”.`;
    },
  });
}

function buttonsOf(kind, grant) {
  const address = addressOf(kind, grant) + (kind.hasExchange ? path`/${grant.exchange}` : '');
  const subject = `${grant.user} in ${grant.vhost}`;
  const remove = () =>
    askDelete({ noun: `${kind.noun} of`, name: subject, address, consequence: kind.consequence });
  return [
    rowButton('Edit', subject, () => openGrant(kind, grant)),
    rowButton('Delete', subject, remove),
  ];
}

function listOptions(kind) {
  const rightColumn = ([right, title]) => ({
    title,
    kind: 'minor',
    cell: (grant) => (grant[right] ? h('code', grant[right]) : muted('nothing')),
  });
  return {
    address: () => kind.address,
    identify: ({ vhost, user, exchange }) => [vhost, user, exchange],
    columns: [
      textColumn('User', 'user'),
      textColumn('Virtual host', 'vhost'),
      kind.hasExchange && textColumn('Exchange', 'exchange'),
      ...Object.entries(kind.rights).map(rightColumn),
      buttonsColumn((grant) => buttonsOf(kind, grant)),
    ],
  };
}

export function permissionsPage() {
  const resources = mainList({
    ...listOptions(ON_RESOURCES),
    noun: 'by user',
    advice: 'No user may use any virtual host. Grant permissions to let clients in.',
  });
  const topics = partList({
    ...listOptions(ON_TOPICS),
    advice:
      'None, so a user may use any routing key. Add some to limit the keys of a topic exchange.',
  });
  const content = [
    pageHeader('Permissions', {
      actions: button('Grant permissions', () => openGrant(ON_RESOURCES), { tone: 'primary' }),
    }),
    resources.element,
    card(
      'Topic permissions',
      topics.element,
      button('Add topic permissions', () => openGrant(ON_TOPICS), { tone: 'small' }),
    ),
  ];
  return { content, refresh: () => Promise.all([resources.refresh(), topics.refresh()]) };
}
