// The columns of a list of channels.

import { connectionLink } from '../lib/address.js';
import { countColumn, rateColumn } from '../lib/table.js';
import { badge, badges } from '../lib/widgets.js';

export const channelNameColumn = {
  title: 'Channel',
  sort: 'name',
  cell: (channel) => connectionLink(channel.connection_details.name, channel.name),
};

export const channelColumns = [
  {
    title: 'Mode',
    kind: 'minor',
    cell: (channel) =>
      badges(
        channel.confirm && badge('confirms', 'accent'),
        channel.transactional && badge('transactions', 'accent'),
      ),
  },
  countColumn('Consumers', 'consumer_count'),
  countColumn('Prefetch', 'prefetch_count', 'minor'),
  countColumn('Unacked', 'messages_unacknowledged'),
  rateColumn('Published', 'publish'),
  rateColumn('Delivered', 'deliver_get'),
];
