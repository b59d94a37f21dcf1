// The charts that the overview and a queue's page share.

import { liveChart } from '../lib/chart.js';
import * as format from '../lib/format.js';

export function trafficCharts(history = {}) {
  const rates = liveChart(
    'Message rates',
    ['Published', 'Delivered', 'Acked'],
    { formatValue: format.rate },
    history.rates,
  );
  const depth = liveChart(
    'Queued messages',
    ['Ready', 'Unacked'],
    { formatValue: format.count },
    history.depth,
  );
  function add(object, depths) {
    rates.add(...['publish', 'deliver_get', 'ack'].map((name) => format.rateOf(object, name)));
    depth.add(depths.messages_ready, depths.messages_unacknowledged);
  }
  return { elements: [rates.element, depth.element], add };
}
