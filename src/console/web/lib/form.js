// Forms. A field is {name, element, read()}, and `read` throws if what was typed makes no sense.

import { currentAddress } from './address.js';
import { api, parseExactly } from './api.js';
import { h, show } from './dom.js';
import { errorNotice } from './widgets.js';

function field(name, label, control, hint, read = () => control.value) {
  return {
    name,
    read,
    element: h('label.field', h('span', label), control, hint && h('small', hint)),
  };
}

const VERBATIM = { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false' };

export function textField(name, label, { hint, ...attributes } = {}) {
  return field(name, label, h('input', { name, ...VERBATIM, ...attributes }), hint);
}

/** Reads as undefined if it is left empty. */
export function numberField(name, label, { hint, ...attributes } = {}) {
  const input = h('input', { name, type: 'number', ...attributes });
  return field(name, label, input, hint, () => (input.value ? input.valueAsNumber : undefined));
}

export function areaField(name, label, { hint, value, ...attributes } = {}) {
  return field(
    name,
    label,
    h('textarea', { name, rows: 3, ...VERBATIM, ...attributes }, value),
    hint,
  );
}

export function jsonField(name, label, { value = {}, ...options } = {}) {
  const text = Object.keys(value).length > 0 ? JSON.stringify(value, null, 2) : '';
  const area = areaField(name, label, { value: text, ...options });
  function read() {
    try {
      const object = parseExactly(area.read().trim() || '{}');
      if (object?.constructor !== Object) throw new Error('it does not start with {');
      return object;
    } catch (error) {
      throw new Error(
        `${label} must be a JSON object, such as ${options.placeholder}: ${error.message}.`,
      );
    }
  }
  return { ...area, read };
}

export function selectField(name, label, choices, { value, hint } = {}) {
  const option = (choice) => h('option', { value: choice, selected: choice === value }, choice);
  return field(name, label, h('select', { name, required: true }, choices.map(option)), hint);
}

export function checkField(name, label, checked = false) {
  const box = h('input', { name, type: 'checkbox', checked });
  return { name, read: () => box.checked, element: h('label.check', box, label) };
}

export function fileField(name, label) {
  const input = h('input', {
    name,
    type: 'file',
    accept: '.json,application/json',
    required: true,
  });
  return field(name, label, input, null, () => input.files[0]);
}

export async function vhostField(value = currentAddress().query.vhost ?? '/') {
  const names = (await api.get('vhosts', { columns: 'name' })).map(({ name }) => name);
  return selectField('vhost', 'Virtual host', names, { value });
}

/** Shows an error of `submit(values)` in the form, and keeps what was typed. */
export function form({ fields, buttons, submit }) {
  const present = fields.filter(Boolean);
  const problem = h('div.problem');
  const element = h(
    'form',
    present.map((each) => each.element),
    problem,
    h('div.actions', buttons),
  );
  element.onsubmit = async (event) => {
    event.preventDefault();
    if (element.hasAttribute('aria-busy')) return;
    element.setAttribute('aria-busy', 'true');
    show(problem);
    try {
      await submit(Object.fromEntries(present.map(({ name, read }) => [name, read()])));
    } catch (error) {
      show(problem, errorNotice(error));
    }
    element.removeAttribute('aria-busy');
  };
  return element;
}

export const submitButton = (text, tone = 'primary') => h('button', { class: tone }, text);
