import { api, request } from '../lib/api.js';
import { askFirst } from '../lib/dialog.js';
import { h, show } from '../lib/dom.js';
import { checkField, fileField, form, submitButton } from '../lib/form.js';
import * as format from '../lib/format.js';
import { table, textColumn, vhostColumn } from '../lib/table.js';
import { badge, bullets, button, card, figures, notice, pageHeader } from '../lib/widgets.js';

const CHANGES_SHOWN_MAX = 500;
const EXPORT_TIMEOUT_MS = 120000;

const CHANGE_COLUMNS = [
  {
    title: 'Change',
    cell: ({ action }) => badge(action, action === 'create' ? 'good' : 'warning'),
  },
  textColumn('Kind', 'kind'),
  vhostColumn,
  textColumn('Name', 'name'),
];

async function download() {
  const text = await request('GET', 'definitions', { timeoutMs: EXPORT_TIMEOUT_MS });
  const href = URL.createObjectURL(new Blob([text], { type: 'application/json' }));
  h('a', {
    href,
    download: `warren-definitions-${new Date().toISOString().slice(0, 10)}.json`,
  }).click();
  URL.revokeObjectURL(href);
}

function reportOf({ changes, unchanged, notes, skipped }, actions) {
  const counted = (action) =>
    format.count(changes.filter((change) => change.action === action).length);
  const hidden = changes.length - CHANGES_SHOWN_MAX;
  return [
    figures(
      ['To create', counted('create')],
      ['To update', counted('update')],
      ['Unchanged', format.count(unchanged)],
      ['Left out', format.count(skipped.length)],
    ),
    skipped.length > 0 && notice('warning', h('strong', 'Left out'), bullets(skipped)),
    notes.length > 0 && notice('accent', h('strong', 'Notes'), bullets(notes)),
    card(
      'What the import would change',
      [
        table(CHANGE_COLUMNS, changes.slice(0, CHANGES_SHOWN_MAX), {
          identify: (change) => change,
          advice: 'Nothing. The cluster already has all that is in this file.',
        }),
        hidden > 0 && h('footer.pager', `And ${format.count(hidden)} more.`),
      ],
      changes.length > 0 && actions,
    ),
  ];
}

/** What is imported is the text that the dry run saw, even if the file has changed since. */
function importForm(report) {
  async function dryRun({ file, skip }) {
    show(report);
    const text = await file.text();
    const plan = await api.post('definitions', text, { dry_run: true, skip_unsupported: skip });
    const apply = () =>
      askFirst({
        title: `Import “${file.name}”?`,
        text: `This makes ${format.plural(plan.changes.length, 'change')}: all of them, or none.`,
        action: 'Import',
        tone: 'primary',
        async submit() {
          const { changes } = await api.post('definitions', text, {
            report: true,
            skip_unsupported: skip,
          });
          show(
            report,
            notice(
              'good',
              `Imported “${file.name}” with ${format.plural(changes.length, 'change')}.`,
            ),
          );
          return 'Imported the definitions.';
        },
      });
    show(report, reportOf(plan, button('Import', apply, { tone: 'primary' })));
  }
  const element = form({
    fields: [
      fileField('file', 'A file exported by Warren or RabbitMQ'),
      checkField('skip', 'Leave out streams, shovels and federation, rather than refuse the file'),
    ],
    buttons: submitButton('Dry run'),
    submit: dryRun,
  });
  element.onchange = () => show(report);
  return element;
}

export function definitionsPage() {
  const report = h('div.stack');
  const exporting = h(
    'div.padded',
    h(
      'p',
      'Virtual hosts, users, permissions, policies, queues, exchanges and bindings, as JSON.',
    ),
    h(
      'p.muted',
      'Keep it private, as it holds password hashes. For messages, make a backup.',
    ),
    h(
      'p.muted',
      'RabbitMQ can import it, but a password that was set in Warren must be set again there.',
    ),
    button('Download definitions', download),
  );
  const content = [
    pageHeader('Definitions'),
    h('div.halves', card('Export', exporting), card('Import', importForm(report))),
    report,
  ];
  return { content };
}
