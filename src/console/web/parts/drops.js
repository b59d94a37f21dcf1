import * as format from '../lib/format.js';
import { empty, facts } from '../lib/widgets.js';

const REASONS = {
  rejected: 'Rejected by a consumer',
  expired: 'Expired',
  maxlen: 'Over the length limit',
  delivery_limit: 'Over the delivery limit',
  unroutable: 'Matched no binding',
  no_dead_letter_exchange: 'Dead-letter exchange missing',
  dead_letter_unroutable: 'Dead letter matched no binding',
  dead_letter_cycle: 'Dead letter in a cycle',
  refused: 'Refused by a full queue',
  duplicate: 'Duplicate',
  purged: 'Purged',
};

export function dropsByReason(drops) {
  const pairs = Object.entries(drops)
    .filter(([, count]) => count > 0)
    .map(([reason, count]) => [
      REASONS[reason] ?? reason.replaceAll('_', ' '),
      format.count(count),
    ]);
  return pairs.length > 0 ? facts(...pairs) : empty('No message has been dropped.');
}
