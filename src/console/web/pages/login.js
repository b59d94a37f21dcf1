import { api } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { form, submitButton, textField } from '../lib/form.js';
import { basicAuthorization, session } from '../lib/session.js';
import { brand } from '../parts/shell.js';

async function enter(authorization) {
  // Not stale: the user may have been made a moment ago, through another node.
  session.user = await api.get(
    'whoami',
    {},
    { query: {}, headers: { Authorization: authorization } },
  );
  session.remember(authorization);
}

function askForPassword(app, onEntered) {
  const login = form({
    fields: [
      textField('name', 'User name', { required: true, autocomplete: 'username' }),
      textField('password', 'Password', { type: 'password', autocomplete: 'current-password' }),
    ],
    buttons: submitButton('Log in'),
    submit: ({ name, password }) => enter(basicAuthorization(name, password)).then(onEntered),
  });
  app.replaceChildren(
    h(
      'main.login',
      h(
        'div.card',
        h('h1', brand()),
        login,
        h(
          'p.muted',
          'On a new cluster, use guest and guest, from the node’s own machine.',
        ),
      ),
    ),
  );
  login.elements.name.focus();
}

/** Resolves once the session has a user. */
export async function logIn(app) {
  if (session.authorization) await enter(session.authorization).catch(() => {});
  if (!session.user)
    await new Promise((resolve) => {
      askForPassword(app, resolve);
    });
}
