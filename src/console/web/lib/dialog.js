// Dialogs. They live outside the page, where no refresh reaches them.

import { h } from './dom.js';
import { form, submitButton } from './form.js';
import { refreshNow } from './poll.js';
import { button, toast } from './widgets.js';

/** `submit(values)` does the work, and resolves to a sentence that says what was done. */
export function openForm({ title, text, fields = [], action, tone, submit }) {
  const dialog = h('dialog', { 'aria-label': title, onclose: () => dialog.remove() });
  const buttons = [button('Go back', () => dialog.close()), submitButton(action, tone)];
  async function finish(values) {
    toast(await submit(values));
    dialog.close();
    refreshNow();
  }
  dialog.append(
    h('div', h('h2', title), text && h('p', text), form({ fields, buttons, submit: finish })),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** The focus starts on Go back, so a stray Enter destroys nothing. */
export function askFirst(options) {
  openForm({ tone: 'destructive', ...options });
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
}
