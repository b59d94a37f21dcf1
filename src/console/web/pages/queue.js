import { connectionLink, link, queuePath } from '../lib/address.js';
import { api } from '../lib/api.js';
import { askFirst, openForm } from '../lib/dialog.js';
import { h, show } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { countColumn, table } from '../lib/table.js';
import { badge, badges, button, card, figures, pageHeader } from '../lib/widgets.js';
import { bindingList, openBind, sourceColumn } from '../parts/bindings.js';
import { dropsByReason } from '../parts/drops.js';
import { lastDeath, messageBrowser } from '../parts/messages.js';
import { openPublish } from '../parts/publish.js';
import { askDelete } from '../parts/objects.js';
import { featureBadges, settingsTable, warningNotices } from '../parts/settings.js';
import { trafficCharts } from '../parts/traffic.js';

const REPLAY_COUNT_MAX = 10000;

function figuresOf(queue) {
  return figures(
    ['Ready', format.count(queue.messages_ready)],
    ['Unacked', format.count(queue.messages_unacknowledged)],
    queue.messages_retrying > 0 && ['Waiting to retry', format.count(queue.messages_retrying)],
    ['Oldest', format.duration(queue.oldest_message_age_ms)],
    ['Size', format.bytes(queue.message_bytes)],
    ['Consumers', format.count(queue.consumers)],
  );
}

function consumersTable(consumers) {
  const tagOf = (consumer) => [
    consumer.consumer_tag,
    badges(
      !consumer.active && badge('waiting'),
      consumer.exclusive && badge('exclusive'),
      !consumer.ack_required && badge('no acks', 'warning'),
    ),
  ];
  return table(
    [
      { title: 'Tag', kind: 'name', cell: tagOf },
      {
        title: 'Channel',
        kind: 'minor',
        cell: ({ channel_details: channel }) =>
          connectionLink(channel.connection_name, channel.name),
      },
      countColumn('Prefetch', 'prefetch_count'),
      countColumn('Unacked', 'messages_unacknowledged'),
    ],
    consumers,
    {
      identify: (consumer) => [consumer.channel_details.name, consumer.consumer_tag],
      advice: 'No consumers. Messages wait here until a client consumes them.',
    },
  );
}

function replayButton(address, { ids, total, items, onDone }) {
  const count = ids.length || Math.min(total, REPLAY_COUNT_MAX);
  const which = count === total ? 'all' : `the first ${format.count(count)}`;
  const ask = () =>
    openForm({
      title: `Replay ${format.plural(count, 'dead letter')}?`,
      text: 'Each moves back to the queue that it died in. Either all of them move, or none does.',
      action: 'Replay',
      async submit() {
        const { replayed } = await api.post(
          `${address}/replay`,
          ids.length > 0 ? { ids } : { count },
        );
        onDone();
        return `Replayed ${format.plural(replayed, 'message')}.`;
      },
    });
  return (
    items.some(lastDeath) &&
    button(ids.length > 0 ? `Replay ${ids.length} selected` : `Replay ${which}`, ask, {
      tone: 'small',
    })
  );
}

function queueActions(vhost, name) {
  const address = queuePath(vhost, name);
  async function purge() {
    const { messages_ready: ready } = await api.get(address);
    askFirst({
      title: `Purge the queue “${name}”?`,
      text: `Every ready message (${format.count(ready)} now) is dropped for good.`,
      action: 'Purge',
      submit: () => api.delete(`${address}/contents`).then(() => `Purged the queue “${name}”.`),
    });
  }
  async function remove() {
    const { messages, consumers } = await api.get(address);
    const consequence =
      `It holds ${format.plural(messages, 'message')} and has` +
      ` ${format.plural(consumers, 'consumer')}. This cannot be undone.`;
    askDelete({ noun: 'queue', name, address, consequence, then: 'queues' });
  }
  return [
    button('Publish', () => openPublish({ vhost, queue: name }), { tone: 'primary' }),
    button('Purge', purge, { tone: 'danger' }),
    button('Delete', remove, { tone: 'danger' }),
  ];
}

export function queuePage([vhost, name]) {
  const address = queuePath(vhost, name);
  const [summary, settings, consumers, drops] = [h('div.stack'), h('div'), h('div'), h('div')];
  const traffic = trafficCharts();
  const bindings = bindingList(`${address}/bindings`, sourceColumn, 'No bindings.');
  const messages = messageBrowser({
    title: 'Messages',
    address: `${address}/messages`,
    advice: 'No message is ready. Those that arrive show here, and looking consumes nothing.',
    isSelectable: lastDeath,
    actions: (selection) => replayButton(address, selection),
  });

  async function refresh() {
    const queue = await api.get(address, traffic.query());
    show(summary, featureBadges(queue), warningNotices(queue), figuresOf(queue));
    show(settings, settingsTable(queue));
    show(consumers, consumersTable(queue.consumer_details));
    show(drops, dropsByReason(queue.drops));
    traffic.add(queue, queue);
    await Promise.all([bindings.refresh(), messages.refresh()]);
  }

  const bind = () => openBind({ vhost, destination_type: 'queue', destination: name });
  const content = [
    pageHeader(name, {
      above: [link('queues', 'Queues'), ` in ${vhost}`],
      actions: queueActions(vhost, name),
    }),
    summary,
    h('div.halves', traffic.elements),
    messages.element,
    h(
      'div.halves',
      card('Settings', settings),
      card('Bindings', bindings.element, button('Add binding', bind, { tone: 'small' })),
      card('Consumers', consumers),
      card('Drops by reason', drops),
    ),
  ];
  return { content, refresh };
}
