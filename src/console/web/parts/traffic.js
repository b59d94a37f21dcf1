// The charts that the overview and a queue's page share.

import { liveChart } from '../lib/chart.js';
import * as format from '../lib/format.js';

/** The node remembers depths, so that chart need not start empty. */
const RECENT_DEPTHS = { lengths_age: 56, lengths_incr: 2 };

function pointsOf({ messages_ready_details: ready, messages_unacknowledged_details: unacked }) {
  const [newest, ...older] = ready.samples;
  return older
    .map(({ sample, timestamp }, i) => ({
      agoS: (newest.timestamp - timestamp) / 1000,
      values: [sample, unacked.samples[i + 1].sample],
    }))
    .reverse();
}

export function trafficCharts(rateHistory = []) {
  const rates = liveChart(
    'Message rates',
    ['Published', 'Delivered', 'Acked'],
    { formatValue: format.rate },
    rateHistory,
  );
  const depth = liveChart('Queued messages', ['Ready', 'Unacked'], { formatValue: format.count });
  let isFirst = true;
  function add(object, depths) {
    if (isFirst) depth.recall(pointsOf(depths));
    isFirst = false;
    rates.add(...['publish', 'deliver_get', 'ack'].map((name) => format.rateOf(object, name)));
    depth.add(depths.messages_ready, depths.messages_unacknowledged);
  }
  /** To read the object with, for the next `add`. */
  const query = () => (isFirst ? RECENT_DEPTHS : {});
  return { elements: [rates.element, depth.element], add, query };
}
