// The menu. A section's `pages` are keyed by how many names follow its address.

import { channelsPage } from './pages/channels.js';
import { connectionPage } from './pages/connection.js';
import { connectionsPage } from './pages/connections.js';
import { definitionsPage } from './pages/definitions.js';
import { exchangePage } from './pages/exchange.js';
import { exchangesPage } from './pages/exchanges.js';
import { overviewPage } from './pages/overview.js';
import { permissionsPage } from './pages/permissions.js';
import { policiesPage } from './pages/policies.js';
import { queuePage } from './pages/queue.js';
import { queuesPage } from './pages/queues.js';
import { usersPage } from './pages/users.js';
import { vhostsPage } from './pages/vhosts.js';

const tag = 'administrator';

export const SECTIONS = [
  { address: '', title: 'Overview', pages: { 0: overviewPage }, icon: 'M3 13h4l3-8 4 14 3-6h4' },
  {
    address: 'queues',
    title: 'Queues',
    pages: { 0: queuesPage, 2: queuePage },
    icon: 'M3 7h18v10H3zM9 7v10M13 7v10M17 7v10',
  },
  {
    address: 'exchanges',
    title: 'Exchanges',
    pages: { 0: exchangesPage, 2: exchangePage },
    icon: 'M3 12h18M8 12l6-7h7M8 12l6 7h7',
  },
  {
    address: 'connections',
    title: 'Connections',
    pages: { 0: connectionsPage, 1: connectionPage },
    icon: 'M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4',
  },
  {
    address: 'channels',
    title: 'Channels',
    pages: { 0: channelsPage },
    icon: 'M4 8h16l-4-4M20 16H4l4 4',
  },
  {
    address: 'policies',
    title: 'Policies',
    pages: { 0: policiesPage },
    icon: 'M4 7h16M4 17h16M9 4v6M15 14v6',
  },
  {
    address: 'users',
    title: 'Users',
    tag,
    pages: { 0: usersPage },
    icon: 'M12 4a4 4 0 1 0 0 8a4 4 0 0 0 0-8M5 20a7 5 0 0 1 14 0',
  },
  {
    address: 'permissions',
    title: 'Permissions',
    tag,
    pages: { 0: permissionsPage },
    icon: 'M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3',
  },
  {
    address: 'vhosts',
    title: 'Virtual hosts',
    tag,
    pages: { 0: vhostsPage },
    icon: 'M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z',
  },
  {
    address: 'definitions',
    title: 'Definitions',
    tag,
    pages: { 0: definitionsPage },
    icon: 'M6 3h8l4 4v14H6zM9 12h6M9 16h6',
  },
];
