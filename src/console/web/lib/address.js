// The page's address, as in #/queues/%2F/jobs?sort=name. An object's is the same as in the API.

import { path } from './api.js';
import { h } from './dom.js';

export const queuePath = (vhost, name) => path`queues/${vhost}/${name}`;
export const exchangeSegment = (name) => name || 'amq.default';
export const exchangePath = (vhost, name) => path`exchanges/${vhost}/${exchangeSegment(name)}`;

export const link = (address, text) => h('a', { href: `#/${address}` }, text);
export const queueLink = (vhost, name) => link(queuePath(vhost, name), name);
export const exchangeLink = (vhost, name) => link(exchangePath(vhost, name), name || '(default)');
export const connectionLink = (name, text = name) => link(path`connections/${name}`, text);

export function navigate(address) {
  location.hash = `#/${address}`;
}

export function currentAddress() {
  const [segments, query] = location.hash.replace(/^#\/?/, '').split('?');
  return { segments: segments.split('/'), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** So that a reload, the back button and a shared link all find the same search. */
export function rememberQuery(query) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  history.replaceState(null, '', `${location.hash.split('?')[0]}?${search}`);
}
