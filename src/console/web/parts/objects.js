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

/** The API adds and replaces with the same request, but Add must never replace. */
export async function refuseTakenName(noun, address) {
  const isTaken = await api.get(address).then(
    () => true,
    (error) => {
      if (error.status !== 404) throw error;
    },
  );
  if (isTaken) throw new Error(`That ${noun} exists already. Edit it, or choose another name.`);
}
