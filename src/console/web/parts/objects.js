// Steps that every kind of named object shares.

import { navigate } from '../lib/address.js';
import { api } from '../lib/api.js';
import { askFirst } from '../lib/dialog.js';

/** `consequence` says what is lost. `then` is the page to go to, if this one goes with it. */
export function askDelete({ noun, name, address, consequence, then }) {
  askFirst({
    title: `Delete the ${noun} “${name}”?`,
    text: consequence,
    action: 'Delete',
    async submit() {
      await api.delete(address);
      if (then) navigate(then);
      return `Deleted the ${noun} “${name}”.`;
    },
  });
}
