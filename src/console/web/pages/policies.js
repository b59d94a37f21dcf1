import { api, path } from '../lib/api.js';
import { openForm } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { jsonField, numberField, selectField, textField, vhostField } from '../lib/form.js';
import { mainList, partList } from '../lib/list.js';
import { session } from '../lib/session.js';
import { buttonsColumn, countColumn, nameColumn, textColumn, vhostColumn } from '../lib/table.js';
import { button, card, chips, pageHeader, rowButton } from '../lib/widgets.js';
import { askDelete } from '../parts/objects.js';

const QUEUE_TARGETS = ['queues', 'classic_queues', 'quorum_queues', 'streams'];

const ORDINARY = {
  noun: 'policy',
  address: 'policies',
  tag: 'policymaker',
  targets: [...QUEUE_TARGETS, 'exchanges', 'all'],
  keys: 'message-ttl, max-length, overflow, dead-letter-exchange, delivery-limit, expires',
};

const OPERATORS = {
  noun: 'operator policy',
  address: 'operator-policies',
  tag: 'administrator',
  targets: [...QUEUE_TARGETS, 'all'],
  keys: 'message-ttl, max-length, max-length-bytes, overflow, delivery-limit, expires',
};

const addressOf = (kind, { vhost, name }) => kind.address + path`/${vhost}/${name}`;

async function openPolicy(kind, existing) {
  openForm({
    title: existing ? `Edit the ${kind.noun} “${existing.name}”` : `New ${kind.noun}`,
    text: 'It takes effect at once. A lower limit or TTL drops messages that are already queued.',
    action: 'Save',
    fields: [
      !existing && textField('name', 'Name', { required: true }),
      !existing && (await vhostField()),
      textField('pattern', 'Pattern', {
        required: true,
        value: existing?.pattern,
        placeholder: '^orders\\.',
      }),
      selectField('apply-to', 'Applies to', kind.targets, { value: existing?.['apply-to'] }),
      numberField('priority', 'Priority', {
        value: existing?.priority ?? 0,
        hint: 'Of those that match, only the highest applies.',
      }),
      jsonField('definition', 'Definition', {
        required: true,
        rows: 4,
        value: existing?.definition,
        placeholder: '{"message-ttl": 60000}',
        hint: `Such as ${kind.keys}.`,
      }),
    ],
    async submit(values) {
      const policy = { ...existing, ...values };
      await (existing ? api.put : api.add)(addressOf(kind, policy), policy);
      return `Saved the ${kind.noun} “${policy.name}”.`;
    },
  });
}

function buttonsOf(kind, policy) {
  const { name } = policy;
  const consequence = 'What it matches loses these settings at once.';
  const remove = () =>
    askDelete({ noun: kind.noun, name, address: addressOf(kind, policy), consequence });
  return [
    rowButton('Edit', name, () => openPolicy(kind, policy)),
    rowButton('Delete', name, remove),
  ];
}

function columnsOf(kind) {
  return [
    nameColumn(({ name }) => h('span.word', name)),
    vhostColumn,
    { title: 'Pattern', kind: 'pattern', cell: ({ pattern }) => h('code', pattern) },
    textColumn('Applies to', 'apply-to', 'minor'),
    { title: 'Definition', kind: 'minor', cell: ({ definition }) => chips(definition) },
    countColumn('Priority', 'priority', 'minor'),
    session.has(kind.tag) && buttonsColumn((policy) => buttonsOf(kind, policy)),
  ];
}

function addButton(kind, tone) {
  return session.has(kind.tag) && button(`Add ${kind.noun}`, () => openPolicy(kind), { tone });
}

export function policiesPage() {
  const ordinary = mainList({
    noun: 'policies',
    address: (vhost) => (vhost ? path`policies/${vhost}` : 'policies'),
    columns: columnsOf(ORDINARY),
    advice:
      'No policies. Add one to give every queue that matches a TTL, a limit or dead-lettering.',
  });
  const operators = partList({
    address: () => OPERATORS.address,
    columns: columnsOf(OPERATORS),
    advice:
      'None. An administrator can add one to set limits that no argument or policy can raise.',
  });
  const content = [
    pageHeader('Policies', { actions: addButton(ORDINARY, 'primary') }),
    ordinary.element,
    card('Operator policies', operators.element, addButton(OPERATORS, 'small')),
  ];
  return { content, refresh: () => Promise.all([ordinary.refresh(), operators.refresh()]) };
}
