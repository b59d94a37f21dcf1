import { exchangePath, link, queueLink } from '../lib/address.js';
import { api } from '../lib/api.js';
import { openForm } from '../lib/dialog.js';
import { h, show } from '../lib/dom.js';
import { form, jsonField, submitButton, textField } from '../lib/form.js';
import * as format from '../lib/format.js';
import { table } from '../lib/table.js';
import { badge, button, card, empty, figures, notice, pageHeader } from '../lib/widgets.js';
import {
  bindingList,
  destinationColumn,
  keyColumn,
  openBind,
  sourceColumn,
} from '../parts/bindings.js';
import { messageBrowser } from '../parts/messages.js';
import { openPublish } from '../parts/publish.js';
import { askDelete } from '../parts/objects.js';
import { featureBadges, settingsTable, warningNotices } from '../parts/settings.js';

const QUEUES_NAMED_MAX = 20;

const DELAY_ENDINGS = [
  { verb: 'Release', done: 'Released', text: 'They are routed now, without waiting any longer.' },
  { verb: 'Cancel', done: 'Cancelled', text: 'They are dropped for good.', tone: 'destructive' },
];

const isDelayed = (exchange) => exchange.messages_delayed !== undefined;

function figuresOf(exchange) {
  return figures(
    [
      'Type',
      isDelayed(exchange) ? `delayed ${exchange.arguments['x-delayed-type']}` : exchange.type,
    ],
    isDelayed(exchange) && ['Waiting', format.count(exchange.messages_delayed)],
    ['In', format.rate(format.rateOf(exchange, 'publish_in'))],
    ['Out', format.rate(format.rateOf(exchange, 'publish_out'))],
    ['Unroutable', format.count(exchange.messages_unroutable)],
  );
}

function routeResult(vhost, { queues, steps }) {
  if (queues.length === 0) return notice('warning', 'No queue would get it. Check the bindings.');
  const names = queues
    .slice(0, QUEUES_NAMED_MAX)
    .map((name, i) => [i > 0 && ', ', queueLink(vhost, name)]);
  const by = {
    ...keyColumn,
    cell: (step) => (step.alternate ? badge('alternate') : keyColumn.cell(step)),
  };
  return [
    notice(
      'good',
      `It would reach ${format.plural(queues.length, 'queue')}: `,
      names,
      queues.length > QUEUES_NAMED_MAX && ' and more',
    ),
    table([sourceColumn, by, destinationColumn], steps, { identify: (step) => step }),
  ];
}

function routingTester(vhost, address) {
  const result = h('div.result', { role: 'status' });
  const tester = form({
    fields: [
      textField('routing_key', 'Routing key', {
        hint: 'See where a message would go. Nothing is published.',
      }),
      jsonField('headers', 'Headers', { rows: 1, placeholder: '{"tenant": "eu"}' }),
    ],
    buttons: submitButton('Test', null),
    async submit(message) {
      show(result);
      show(result, routeResult(vhost, await api.post(`${address}/route`, message)));
    },
  });
  return card('Routing tester', [tester, result]);
}

function delayButtons(address, { ids, total, onDone }) {
  const which =
    ids.length > 0 ? format.plural(ids.length, 'delayed message') : 'every delayed message';
  return (
    total > 0 &&
    DELAY_ENDINGS.map(({ verb, done, text, tone }) => {
      async function submit() {
        const answer = await api.post(
          `${address}/delayed/${verb.toLowerCase()}`,
          ids.length > 0 ? { ids } : { all: true },
        );
        onDone();
        return `${done} ${format.plural(answer[done.toLowerCase()], 'message')}.`;
      }
      const ask = () =>
        openForm({ title: `${verb} ${which}?`, text, tone, action: `${verb} messages`, submit });
      return button(`${verb} ${ids.length > 0 ? `${ids.length} selected` : 'all'}`, ask, {
        tone: 'small',
      });
    })
  );
}

function exchangeActions(vhost, name) {
  const address = exchangePath(vhost, name);
  async function publish() {
    openPublish({ vhost, exchange: name, isDelayed: isDelayed(await api.get(address)) });
  }
  async function remove() {
    const { bindings, messages_delayed: waiting } = await api.get(address);
    const delayed = waiting > 0 ? ` and ${format.plural(waiting, 'delayed message')}` : '';
    const consequence =
      `It takes ${format.plural(bindings, 'binding')}${delayed} with it,` +
      ' and clients that publish to it will get an error.';
    askDelete({ noun: 'exchange', name, address, consequence, then: 'exchanges' });
  }
  return [
    button('Publish', publish, { tone: 'primary' }),
    !name.startsWith('amq.') && button('Delete', remove, { tone: 'danger' }),
  ];
}

export function exchangePage([vhost, name]) {
  const address = exchangePath(vhost, name);
  const isDefault = name === 'amq.default';
  const [summary, settings] = [h('div.stack'), h('div')];
  const outgoing = bindingList(
    `${address}/bindings/source`,
    destinationColumn,
    'No bindings, so messages sent here reach no queue. Add one.',
  );
  const incoming = bindingList(
    `${address}/bindings/destination`,
    sourceColumn,
    'No other exchange is bound to this one.',
  );
  const delayed = messageBrowser({
    title: 'Delayed messages',
    address: `${address}/delayed`,
    advice: 'None is waiting. Publish with an x-delay header, in milliseconds, to delay a message.',
    isSelectable: () => true,
    actions: (selection) => delayButtons(address, selection),
  });
  delayed.element.hidden = true;

  async function refresh() {
    const exchange = await api.get(address);
    show(summary, featureBadges(exchange), warningNotices(exchange), figuresOf(exchange));
    show(settings, settingsTable(exchange));
    delayed.element.hidden = !isDelayed(exchange);
    if (isDefault) return;
    await Promise.all([
      outgoing.refresh(),
      incoming.refresh(),
      isDelayed(exchange) && delayed.refresh(),
    ]);
  }

  const bindings = isDefault
    ? card(
        'Bindings',
        empty('Every queue is bound to this exchange, with its own name as the key.'),
      )
    : card(
        'Bindings',
        outgoing.element,
        button('Add binding', () => openBind({ vhost, source: name }), { tone: 'small' }),
      );
  const content = [
    pageHeader(isDefault ? 'Default exchange' : name, {
      above: [link('exchanges', 'Exchanges'), ` in ${vhost}`],
      actions: exchangeActions(vhost, name),
    }),
    summary,
    delayed.element,
    h(
      'div.halves',
      bindings,
      routingTester(vhost, address),
      !isDefault && [card('Settings', settings), card('Bound from', incoming.element)],
    ),
  ];
  return { content, refresh };
}
