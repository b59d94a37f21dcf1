// The small pieces that pages are made of. A tone is good, warning, danger or accent.

import { h } from './dom.js';
import * as format from './format.js';

export const badge = (text, tone, title) => h('span.badge', { class: tone, title }, text);
export const badges = (...list) => h('span.badges', list);
export const muted = (text) => h('span.muted', text);
export const empty = (...advice) => h('p.empty', advice);

export function button(text, onclick, { tone, ...attributes } = {}) {
  return h('button', { type: 'button', class: tone, onclick, ...attributes }, text);
}

/** For a row of a table. `subject` tells a screen reader which row. */
export function rowButton(text, subject, onclick) {
  return button(text, onclick, { tone: 'small', 'aria-label': `${text} ${subject}` });
}

export function notice(tone, ...content) {
  return h('div.notice', { class: tone, role: tone === 'danger' && 'alert' }, content);
}

export const bullets = (lines) =>
  h(
    'ul',
    lines.map((line) => h('li', line)),
  );

export function errorNotice({ message, problems = [] }) {
  return problems.length > 1
    ? notice(
        'danger',
        `Nothing was changed. Mend these ${problems.length} problems:`,
        bullets(problems),
      )
    : notice('danger', message);
}

/** `above` is the way back to the list, on the page of one object. */
export function pageHeader(title, { above, actions = [] } = {}) {
  return h(
    'header.page-header',
    h('div', above && h('p.above', above), h('h1', { tabindex: -1 }, title)),
    h('div.actions', actions),
  );
}

export function card(title, content, actions = []) {
  return h(
    'section.card',
    { 'aria-label': title },
    h('header', h('h2', title), h('div.actions', actions)),
    content,
  );
}

const terms = (pairs) =>
  pairs.filter(Boolean).map(([name, value]) => h('div', h('dt', name), h('dd', value)));

/** Both take [name, value] pairs, and skip a false one. */
export const figures = (...pairs) => h('dl.figures', terms(pairs));
export const facts = (...pairs) => h('dl.facts', terms(pairs));

/** A table of arguments or headers, on one line. */
export function chips(table) {
  return badges(
    Object.entries(table).map(([name, value]) => h('code.chip', `${name}: ${format.text(value)}`)),
  );
}

export function toast(text) {
  const element = document.getElementById('toasts').appendChild(h('div.toast', text));
  setTimeout(() => element.remove(), 5000);
}
