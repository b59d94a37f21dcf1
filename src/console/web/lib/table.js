// Tables. A column is {title, cell(item), sort, kind}: `sort` is the API's name for its field, and
// `kind` may hold `number`, `pattern`, `buttons`, and `minor` for one that a phone has no room for.

import { h } from './dom.js';
import * as format from './format.js';
import { button, empty, muted } from './widgets.js';

function heading({ title, sort, kind }, order) {
  const isSorted = sort !== undefined && sort === order?.sort;
  const direction = isSorted && (order.isReversed ? 'descending' : 'ascending');
  const label = sort && order ? button(title, () => order.choose(sort, kind)) : title;
  return h(
    'th',
    { scope: 'col', class: kind, 'aria-sort': direction },
    kind === 'buttons' ? h('span.unseen', 'Actions') : label,
  );
}

/** `identify(item)` gives what stays the same about an item from one refresh to the next. */
export function table(columns, items, { advice, identify, order }) {
  if (items.length === 0) return empty(advice);
  const shown = columns.filter(Boolean);
  const row = (item) =>
    h(
      'tr',
      { key: JSON.stringify(identify(item)) },
      shown.map(({ cell, kind }) => h('td', { class: kind }, cell(item))),
    );
  return h(
    'div.scroller',
    h(
      'table',
      h(
        'thead',
        h(
          'tr',
          shown.map((column) => heading(column, order)),
        ),
      ),
      h('tbody', items.map(row)),
    ),
  );
}

export function textColumn(title, field, kind) {
  return { title, kind, sort: field, cell: (item) => h('span.word', item[field]) };
}

/** On a phone, which has no column for it, the vhost goes under the name. */
export function nameColumn(cell) {
  const vhostOf = ({ vhost }) => vhost !== '/' && h('small.vhost', `in ${vhost}`);
  return { title: 'Name', sort: 'name', kind: 'name', cell: (item) => [cell(item), vhostOf(item)] };
}

export function countColumn(title, field, kind = '') {
  const cell = (item) => (item[field] ? format.count(item[field]) : muted('0'));
  return { title, kind: `number ${kind}`, sort: field, cell };
}

export function rateColumn(title, counter) {
  const cell = (item) => {
    const rate = format.rateOf(item, counter);
    return rate > 0 ? format.rate(rate) : muted(format.NOTHING);
  };
  return { title, kind: 'number minor', sort: `message_stats.${counter}_details.rate`, cell };
}

export const vhostColumn = textColumn('Virtual host', 'vhost', 'minor');
export const buttonsColumn = (cell) => ({ kind: 'buttons', cell });
