import { link, navigate } from '../lib/address.js';
import { api, path } from '../lib/api.js';
import { askFirst } from '../lib/dialog.js';
import { h, show } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { partList } from '../lib/list.js';
import { textColumn } from '../lib/table.js';
import { button, card, chips, facts, pageHeader } from '../lib/widgets.js';
import { channelColumns } from '../parts/channels.js';

function detailsOf(connection) {
  return facts(
    ['User', connection.user],
    ['Virtual host', connection.vhost],
    ['Node', connection.node],
    ['Since', format.time(connection.connected_at)],
    ['Login', connection.auth_mechanism],
    ['TLS', format.yesOrNo(connection.ssl)],
    ['Heartbeat', connection.timeout > 0 ? `${connection.timeout} s` : 'Off'],
    ['Largest frame', format.bytes(connection.frame_max)],
  );
}

function clientOf({ client_properties: properties }) {
  return facts(
    ...Object.entries(properties).map(([name, value]) => [
      name,
      value?.constructor === Object ? chips(value) : format.text(value),
    ]),
  );
}

function askClose(address) {
  askFirst({
    title: 'Close this connection?',
    text: 'Its unacked messages go back to their queues, and its exclusive queues are deleted.',
    action: 'Close connection',
    async submit() {
      await api.delete(address, { 'X-Reason': 'Closed from the console' });
      navigate('connections');
      return 'Closed the connection.';
    },
  });
}

export function connectionPage([name]) {
  const address = path`connections/${name}`;
  const [details, client] = [h('div'), h('div')];
  const channels = partList({
    address: () => `${address}/channels`,
    columns: [textColumn('Number', 'number'), ...channelColumns],
    advice: 'The client has opened no channel.',
  });

  async function refresh() {
    const connection = await api.get(address);
    show(details, detailsOf(connection));
    show(client, clientOf(connection));
    await channels.refresh();
  }

  const actions = button('Close connection', () => askClose(address), { tone: 'danger' });
  const content = [
    pageHeader(name, { above: link('connections', 'Connections'), actions }),
    card('Channels', channels.element),
    h('div.halves', card('Details', details), card('Client', client)),
  ];
  return { content, refresh };
}
