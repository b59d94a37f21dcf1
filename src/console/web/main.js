// Logs in, and shows the page that the address names.
//
// A page is a function of the names in its address and of a signal that aborts when it is left. It
// gives {content, refresh}. The content is built once, and `refresh` fills in what changes.

import { currentAddress, link } from './lib/address.js';
import { destroyCharts } from './lib/chart.js';
import { closeDialogs } from './lib/dialog.js';
import { h, show } from './lib/dom.js';
import { poll } from './lib/poll.js';
import { session } from './lib/session.js';
import { empty, errorNotice, pageHeader, toast } from './lib/widgets.js';
import { logIn } from './pages/login.js';
import { cluster, watchCluster } from './parts/cluster.js';
import { applyTheme, createShell } from './parts/shell.js';
import { SECTIONS } from './sections.js';

const REFRESH_MS = 1000;

function missingPage() {
  const advice = [
    'There is no such page, or your user may not see it. Go to the ',
    link('', 'overview'),
    '.',
  ];
  return { content: [pageHeader('Not found'), h('div.card', empty(advice))] };
}

function createPage(section, segments, signal) {
  try {
    return (section?.pages[segments.length] ?? missingPage)(
      segments.map(decodeURIComponent),
      signal,
    );
  } catch (error) {
    if (error instanceof URIError) return missingPage();
    throw error;
  }
}

function showPage(shell, sections, signal) {
  const [first, ...segments] = currentAddress().segments;
  const section = sections.find(({ address }) => address === first);
  const {
    content: [header, ...rest],
    refresh,
  } = createPage(section, segments, signal);
  const [problem, body] = [h('div.problem'), h('div.stack', rest)];
  closeDialogs();
  destroyCharts();
  shell.main.replaceChildren(header, problem, body);
  shell.markSection(section);
  const heading = header.querySelector('h1');
  document.title = `${heading.textContent} · Warren`;
  heading.focus({ preventScroll: true });
  scrollTo(0, 0);
  if (!refresh) return;
  poll(
    async () => {
      const error = await refresh().then(
        () => null,
        (failure) => failure,
      );
      show(problem, error && cluster.isAnswering && errorNotice(error));
      body.hidden = error?.status === 404 && segments.length > 0;
    },
    REFRESH_MS,
    signal,
  );
}

async function start() {
  const app = document.getElementById('app');
  applyTheme();
  await logIn(app);
  const sections = SECTIONS.filter(({ tag }) => !tag || session.has(tag));
  const shell = createShell(sections);
  app.replaceChildren(shell.element);
  watchCluster();
  let visit;
  const onAddress = () => {
    visit?.abort();
    visit = new AbortController();
    showPage(shell, sections, visit.signal);
  };
  addEventListener('hashchange', onAddress);
  onAddress();
}

// For a button whose work fails before it has a form to say so in.
addEventListener('unhandledrejection', ({ reason }) => toast(reason.message));
start();
