// Pages through the messages of a queue or a delayed exchange, which leaves them where they are.

import { api, parseExactly } from '../lib/api.js';
import { h, show } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { pager } from '../lib/list.js';
import { badge, button, card, empty, errorNotice, facts, muted } from '../lib/widgets.js';

const PAGE_SIZE = 10;
const BODY_BYTES_MAX = 20000;
const PREVIEW_LENGTH = 160;

export const lastDeath = (message) => message.properties.headers?.['x-death']?.[0];

function summary(message) {
  const death = lastDeath(message);
  const isDelayed = message.due_in_ms !== undefined;
  return h(
    'summary',
    h('span.key', message.routing_key || muted('(no key)')),
    h(
      'code.preview',
      message.payload_encoding === 'base64'
        ? muted('binary')
        : message.payload.slice(0, PREVIEW_LENGTH),
    ),
    death && badge(`${death.reason} in ${death.queue}`, 'warning'),
    message.redelivered && badge('redelivered'),
    muted(
      isDelayed
        ? `due in ${format.duration(message.due_in_ms)}`
        : `${format.duration(message.age_ms)} old`,
    ),
  );
}

function contents(message) {
  const { headers = {}, ...properties } = message.properties;
  const pairs = (table, prefix) =>
    Object.entries(table).map(([name, value]) => [prefix + name, h('code', format.text(value))]);
  const remarks = [
    format.bytes(message.payload_bytes),
    message.payload_encoding === 'base64' && 'shown in base64',
    message.payload_bytes > BODY_BYTES_MAX && `cut after ${format.bytes(BODY_BYTES_MAX)}`,
  ];
  return [
    facts(
      ['Exchange', message.exchange || '(default)'],
      ['Routing key', message.routing_key],
      ...pairs(properties, ''),
      ...pairs(headers, 'Header '),
      ['Body', remarks.filter(Boolean).join(', ')],
    ),
    h('pre', { tabindex: 0 }, message.payload),
  ];
}

/**
 * `actions({ids, total, items, onDone})` gives the buttons for the messages that are ticked.
 * The list stands still while one is ticked or open, or it would be gone before it was read.
 */
export function messageBrowser({ title, address, advice, isSelectable, actions }) {
  const [body, buttons] = [h('div', empty('Loading…')), h('div.actions')];
  const chosen = new Set();
  const cursors = [''];
  let page;
  let refusal;

  function row(message) {
    const onchange = () => {
      if (!chosen.delete(message.id)) chosen.add(message.id);
      draw();
    };
    const label = `Select message ${message.id}`;
    return h(
      'li',
      { key: message.id },
      isSelectable(message) &&
        h('input', {
          type: 'checkbox',
          checked: chosen.has(message.id),
          'aria-label': label,
          onchange,
        }),
      h('details', summary(message), contents(message)),
    );
  }

  function draw() {
    const { items, next, total_count: total } = page;
    show(
      buttons,
      actions({ ids: [...chosen], total, items, onDone: () => turn(() => cursors.splice(1)) }),
      button('Reload', () => turn(), { tone: 'small', key: 'reload' }),
    );
    if (items.length === 0) return show(body, empty(advice));
    return show(
      body,
      h('ul.messages', items.map(row)),
      pager(
        `${format.plural(total, 'message')}, page ${cursors.length}`,
        cursors.length > 1 && (() => turn(() => cursors.pop())),
        Boolean(next) && (() => turn(() => cursors.push(next))),
      ),
    );
  }

  async function load() {
    const after = cursors.at(-1);
    try {
      const query = { after, count: PAGE_SIZE, truncate: BODY_BYTES_MAX };
      const answer = await api.get(address, query, { parse: parseExactly });
      if (after !== cursors.at(-1) || chosen.size > 0) return;
      [page, refusal] = [answer, null];
      if (page.items.length === 0 && cursors.length > 1) await turn(() => cursors.splice(1));
      else draw();
    } catch (error) {
      if (error.status === 0) return;
      refusal = error;
      show(body, errorNotice(error));
    }
  }

  function turn(moveCursor) {
    moveCursor?.();
    chosen.clear();
    return load();
  }

  async function refresh() {
    const isHeld = chosen.size > 0 || body.querySelector('details[open]');
    if (!isHeld && refusal?.status !== 401) await load();
  }

  return { element: card(title, body, buttons), refresh };
}
