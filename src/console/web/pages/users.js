import { api, path } from '../lib/api.js';
import { openForm } from '../lib/dialog.js';
import { checkField, textField } from '../lib/form.js';
import { mainList } from '../lib/list.js';
import { basicAuthorization, session } from '../lib/session.js';
import { buttonsColumn, textColumn } from '../lib/table.js';
import { badge, badges, button, muted, pageHeader, rowButton } from '../lib/widgets.js';
import { askDelete } from '../parts/objects.js';

const TAGS = {
  management: 'may use this console and the API',
  monitoring: 'may also see every connection',
  policymaker: 'may also set policies',
  administrator: 'may do anything',
  impersonator: 'may publish as another user',
};

const userPath = (name) => path`users/${name}`;

const tagsToOffer = (user) => [...new Set([...Object.keys(TAGS), ...(user?.tags ?? [])])];
const meaningOf = (tag) => (Object.hasOwn(TAGS, tag) ? TAGS[tag] : 'grants nothing');

/** Only what was edited, so that another administrator's change meanwhile is not undone. */
function editsOf(user, password, tags) {
  const hasNewTags = String(tags.toSorted()) !== String(user.tags.toSorted());
  return { ...(password && { password }), ...(hasNewTags && { tags }) };
}

async function save(user, { name = user.name, password, ...ticked }) {
  const tags = tagsToOffer(user).filter((tag) => ticked[`tag-${tag}`]);
  const write = () =>
    user
      ? api.patch(userPath(name), editsOf(user, password, tags))
      : api.add(userPath(name), { tags, password });
  if (password && name === session.user.name)
    await session.change(basicAuthorization(name, password), write);
  else await write();
  return user
    ? `Saved the user “${name}”.`
    : `Added the user “${name}”. Grant it permissions next.`;
}

function openUser(user) {
  openForm({
    title: user ? `Edit the user “${user.name}”` : 'Add a user',
    action: 'Save',
    fields: [
      !user && textField('name', 'Name', { required: true }),
      textField('password', 'Password', {
        type: 'password',
        autocomplete: 'new-password',
        required: !user,
        hint: user && 'Leave it empty to keep the current one.',
      }),
      ...tagsToOffer(user).map((tag) =>
        checkField(`tag-${tag}`, [tag, muted(meaningOf(tag))], user?.tags.includes(tag)),
      ),
    ],
    submit: (values) => save(user, values),
  });
}

function buttonsOf(user) {
  const { name } = user;
  const consequence =
    name === session.user.name
      ? 'This is you. You will be logged out for good.'
      : 'Its permissions go with it, and its connections are closed.';
  return [
    rowButton('Edit', name, () => openUser(user)),
    rowButton('Delete', name, () =>
      askDelete({ noun: 'user', name, address: userPath(name), consequence }),
    ),
  ];
}

const COLUMNS = [
  textColumn('Name', 'name'),
  {
    title: 'Tags',
    cell: ({ tags, warnings }) =>
      tags.length > 0
        ? badges(
            tags.map((tag) => badge(tag, 'accent')),
            warnings.map((warning) => badge('mistyped tag?', 'warning', warning)),
          )
        : muted('AMQP only'),
  },
  {
    title: 'Logs in by',
    kind: 'minor',
    cell: (user) => (user.password_hash ? 'Password' : 'Certificate only'),
  },
  buttonsColumn(buttonsOf),
];

export function usersPage() {
  const { element, refresh } = mainList({
    noun: 'users',
    address: () => 'users',
    columns: COLUMNS,
  });
  const actions = button('Add user', () => openUser(), { tone: 'primary' });
  return { content: [pageHeader('Users', { actions }), element], refresh };
}
