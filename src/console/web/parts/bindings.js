import { exchangeLink, exchangeSegment, queueLink } from '../lib/address.js';
import { api, path } from '../lib/api.js';
import { askFirst, openForm } from '../lib/dialog.js';
import { h } from '../lib/dom.js';
import { jsonField, selectField, textField } from '../lib/form.js';
import { partList } from '../lib/list.js';
import { buttonsColumn } from '../lib/table.js';
import { badge, chips, muted, rowButton } from '../lib/widgets.js';

function bindingsPath({ vhost, source, destination_type: type, destination }) {
  return path`bindings/${vhost}/e/${exchangeSegment(source)}/${type[0]}/${destination}`;
}

/** `known` holds the vhost and one end of the binding, and the form asks for the other. */
export function openBind(known) {
  openForm({
    title: 'Add a binding',
    action: 'Bind',
    fields: [
      !known.source && textField('source', 'From exchange', { required: true }),
      !known.destination && selectField('destination_type', 'To', ['queue', 'exchange']),
      !known.destination && textField('destination', 'Named', { required: true }),
      textField('routing_key', 'Routing key'),
      jsonField('arguments', 'Arguments', { placeholder: '{"x-match": "all"}' }),
    ],
    async submit(values) {
      await api.post(bindingsPath({ ...known, ...values }), values);
      return 'Added the binding.';
    },
  });
}

function askUnbind(binding) {
  askFirst({
    title: 'Remove this binding?',
    text:
      `“${binding.destination}” will no longer get messages from “${binding.source}”` +
      ` by the key “${binding.routing_key}”.`,
    action: 'Unbind',
    async submit() {
      await api.delete(bindingsPath(binding) + path`/${binding.properties_key}`);
      return 'Removed the binding.';
    },
  });
}

export const sourceColumn = {
  title: 'From',
  cell: ({ vhost, source }) => exchangeLink(vhost, source),
};

export const destinationColumn = {
  title: 'To',
  cell: ({ vhost, destination, destination_type: type }) =>
    type === 'queue'
      ? queueLink(vhost, destination)
      : [exchangeLink(vhost, destination), ' ', badge('exchange')],
};

export const keyColumn = {
  title: 'Routing key',
  cell: (binding) => [
    binding.routing_key ? h('code', binding.routing_key) : muted('(empty)'),
    ' ',
    chips(binding.arguments),
  ],
};

export function bindingList(address, farEndColumn, advice) {
  const unbind = (binding) =>
    binding.source !== '' && rowButton('Unbind', binding.routing_key, () => askUnbind(binding));
  return partList({
    address: () => address,
    columns: [farEndColumn, keyColumn, buttonsColumn(unbind)],
    identify: (binding) => [bindingsPath(binding), binding.properties_key],
    advice,
  });
}
