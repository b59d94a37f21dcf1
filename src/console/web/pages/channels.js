import { path } from '../lib/api.js';
import { mainList } from '../lib/list.js';
import { textColumn } from '../lib/table.js';
import { pageHeader } from '../lib/widgets.js';
import { channelColumns, channelNameColumn } from '../parts/channels.js';

export function channelsPage() {
  const { element, refresh } = mainList({
    noun: 'channels',
    address: (vhost) => (vhost ? path`vhosts/${vhost}/channels` : 'channels'),
    columns: [channelNameColumn, textColumn('User', 'user', 'minor'), ...channelColumns],
    advice: 'No channel is open. They show here once a client connects and opens one.',
  });
  return { content: [pageHeader('Channels'), element], refresh };
}
