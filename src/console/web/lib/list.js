// A list that the node searches, sorts and pages, so that its length does not matter here.

import { currentAddress, rememberQuery } from './address.js';
import { api } from './api.js';
import { h, show } from './dom.js';
import * as format from './format.js';
import { refreshNow } from './poll.js';
import { table } from './table.js';
import { button, empty } from './widgets.js';

const PAGE_SIZE = 50;
const PART_PAGE_SIZE = 10;

export function pager(summary, onPrevious, onNext) {
  // Not `disabled`, which would throw the focus away on reaching the last page.
  const step = (text, onclick) =>
    button(text, onclick || null, { tone: 'small', 'aria-disabled': String(!onclick) });
  return h(
    'footer.pager',
    h('span', summary),
    (onPrevious || onNext) && h('div.actions', step('Previous', onPrevious), step('Next', onNext)),
  );
}

function pagerOf({ page, page_size: size, page_count: pages, ...answer }, change) {
  const first = (page - 1) * size + 1;
  const range = `${format.count(first)}–${format.count(first + answer.items.length - 1)}`;
  return pager(
    `${range} of ${format.count(answer.filtered_count)}`,
    page > 1 && (() => change({ page: page - 1 })),
    page < pages && (() => change({ page: page + 1 })),
  );
}

async function fetchPage(address, state, size) {
  const query = { page: state.page ?? 1, page_size: size };
  if (state.search) query.name = state.search;
  if (state.sort) Object.assign(query, { sort: state.sort, sort_reverse: Boolean(state.reverse) });
  try {
    return await api.get(address, query);
  } catch (error) {
    if (error.status !== 400 || query.page === 1) throw error;
    state.page = 1; // The list has shrunk.
    return fetchPage(address, state, size);
  }
}

function orderOf(state, change) {
  const choose = (sort, kind = '') =>
    change({ sort, reverse: sort === state.sort ? !state.reverse : kind.includes('number') });
  return { sort: state.sort, isReversed: Boolean(state.reverse), choose };
}

function createList({ address, columns, advice, identify }, state, { size, onChange }) {
  const element = h('div', empty('Loading…'));
  function change(changes) {
    Object.assign(state, { page: undefined }, changes);
    onChange?.(state);
    refreshNow();
  }
  async function refresh() {
    const answer = await fetchPage(address(state.vhost), state, size);
    const hasPager = answer.items.length > 0 && (size === PAGE_SIZE || answer.page_count > 1);
    show(
      element,
      table(columns, answer.items, {
        advice: state.search ? `No name contains “${state.search}”. Try a shorter search.` : advice,
        identify: identify ?? ((item) => [item.vhost, item.name]),
        order: orderOf(state, change),
      }),
      hasPager && pagerOf(answer, change),
    );
  }
  return { element, refresh, change };
}

function vhostFilter(chosen, change) {
  const option = (name) => h('option', { value: name, selected: name === chosen }, name);
  const select = h(
    'select',
    { 'aria-label': 'Virtual host' },
    h('option', { value: '' }, 'All virtual hosts'),
  );
  select.onchange = () => change({ vhost: select.value });
  // If this fails, so does the list, which says why.
  api.get('vhosts', { columns: 'name' }).then(
    (vhosts) => select.append(...vhosts.map(({ name }) => option(name))),
    () => {},
  );
  return select;
}

/** A short list that is part of a page. `address()` is where the API has it. */
export function partList(options) {
  return createList(options, {}, { size: PART_PAGE_SIZE });
}

/** The list that a page is about. If `address` takes a vhost, the user can choose one. */
export function mainList({ noun, ...options }) {
  const state = currentAddress().query;
  const list = createList(options, state, { size: PAGE_SIZE, onChange: rememberQuery });
  const search = h('input', {
    type: 'search',
    value: state.search,
    placeholder: `Search ${noun}`,
    'aria-label': `Search ${noun}`,
    oninput: () => list.change({ search: search.value.trim() }),
  });
  const filter = options.address.length > 0 && vhostFilter(state.vhost, list.change);
  const element = h('section.card', h('div.toolbar', search, filter), list.element);
  return { element, refresh: list.refresh };
}
