// What surrounds every page: the menu, the cluster's health and the user.

import { h, icon, show } from '../lib/dom.js';
import { refreshNow } from '../lib/poll.js';
import { session } from '../lib/session.js';
import { button } from '../lib/widgets.js';
import { cluster, clusterBadge, clusterNotices } from './cluster.js';

const THEME_KEY = 'warren.theme';

export const brand = () => h('span.brand', h('img', { src: 'logo.svg', alt: '' }), 'Warren');

/** The system's theme holds until the user picks the other. */
export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? 'system';
}

function switchTheme() {
  if (localStorage.getItem(THEME_KEY)) localStorage.removeItem(THEME_KEY);
  else
    localStorage.setItem(
      THEME_KEY,
      matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark',
    );
  applyTheme();
  refreshNow();
}

function account() {
  const theme = button(
    icon('M12 4a8 8 0 1 0 0 16a8 8 0 0 0 0-16v16M12 9h7M12 15h7M12 12h8'),
    switchTheme,
    { tone: 'small', title: 'Light or dark', 'aria-label': 'Light or dark' },
  );
  return h(
    'div.account',
    h('span.user', session.user.name),
    theme,
    button('Log out', () => session.end(), { tone: 'small' }),
  );
}

export function createShell(sections) {
  const [menu, health, notices] = [
    h('nav', { 'aria-label': 'Pages' }),
    h('a.health', { href: '#/' }),
    h('div.notices'),
  ];
  const main = h('main');
  const skip = button('Skip to the page', () => main.querySelector('h1').focus(), { tone: 'skip' });
  const element = h(
    'div.shell',
    skip,
    h('aside', brand(), health, menu, account()),
    h('div.content', notices, main),
  );

  cluster.addEventListener('change', () => {
    show(health, clusterBadge());
    show(notices, clusterNotices());
    main.classList.toggle('outdated', !cluster.isAnswering);
  });

  function markSection(current) {
    show(
      menu,
      sections.map((section) =>
        h(
          'a',
          { href: `#/${section.address}`, 'aria-current': section === current && 'page' },
          icon(section.icon),
          section.title,
        ),
      ),
    );
    menu.querySelector('[aria-current]')?.scrollIntoView({ block: 'nearest', inline: 'center' });
  }
  return { element, main, markSection };
}
