// What a queue or an exchange is set to do, and why.

import { link } from '../lib/address.js';
import { h } from '../lib/dom.js';
import * as format from '../lib/format.js';
import { table } from '../lib/table.js';
import { badge, badges, muted, notice } from '../lib/widgets.js';

const FEATURES = {
  'max-priority': (value) => `priority ${value}`,
  'message-ttl': (value) => `TTL ${format.duration(value)}`,
  'max-length': (value) => `max ${format.compact(value)}`,
  'max-length-bytes': (value) => `max ${format.bytes(value)}`,
  'dead-letter-exchange': () => 'dead-letters',
  expires: (value) => `expires ${format.duration(value)}`,
  'single-active-consumer': (value) => value && 'single consumer',
  'alternate-exchange': () => 'alternate',
};

export function featureBadges(object) {
  const features = Object.entries(object.effective_settings).map(([name, { value }]) => {
    const text = FEATURES[name]?.(value);
    return text ? badge(text, 'accent', `${name}: ${format.text(value)}`) : null;
  });
  // Nothing says “transient”: what is not durable survives a restart here too.
  const traits = [
    object.type === 'quorum' && 'quorum',
    object.exclusive && 'exclusive',
    object.auto_delete && 'auto-delete',
    object.internal && 'internal',
  ];
  return badges(
    object.warnings.length > 0 &&
      badge('mistyped argument?', 'warning', object.warnings.join('\n')),
    features,
    traits.map((trait) => (trait ? badge(trait) : null)),
  );
}

export const warningNotices = ({ warnings }) =>
  warnings.map((text) => notice('warning', format.capitalised(text)));

function origin({ source, policy }, vhost) {
  if (source === 'argument') return 'Argument';
  if (source === 'default') return muted('Default');
  if (source === 'unused') return muted('Argument, not in effect');
  const address = `policies?${new URLSearchParams({ vhost })}`;
  return [source === 'policy' ? 'Policy ' : 'Operator policy ', link(address, policy)];
}

/** Arguments that decide nothing are listed too, as they are where a surprise comes from. */
export function settingsTable({ effective_settings: settings, arguments: declared, vhost }) {
  const others = Object.entries(declared)
    .filter(([name]) => settings[name.replace(/^x-/, '')]?.source !== 'argument')
    .map(([name, value]) => ({ name, value, source: 'unused' }));
  const rows = Object.entries(settings).map(([name, setting]) => ({ name, ...setting }));
  return table(
    [
      { title: 'Setting', cell: ({ name }) => h('code', name) },
      { title: 'Value', cell: ({ value }) => h('code', format.text(value)) },
      { title: 'From', cell: (row) => origin(row, vhost) },
    ],
    [...rows, ...others],
    {
      identify: ({ name, source }) => [name, source],
      advice: ['Everything is at its default. A ', link('policies', 'policy'), ' can change that.'],
    },
  );
}
