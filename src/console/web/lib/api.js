// The management API of the node that served the page.

import { capitalised } from './format.js';
import { session } from './session.js';

const READ_TIMEOUT_MS = 10000;
const WRITE_TIMEOUT_MS = 60000;

export class ApiError extends Error {
  /** `status` is 0 if the node did not answer. */
  constructor(status, message, problems = []) {
    super(message);
    Object.assign(this, { status, problems });
  }
}

/** A template tag that encodes each name as one segment: path`queues/${vhost}/${name}`. */
export function path(literals, ...names) {
  return String.raw(literals, ...names.map(encodeURIComponent));
}

/** Keeps the digits of a 64-bit number, such as an id in a header, which a double would round. */
export function parseExactly(text) {
  return JSON.parse(text, (key, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) && context
      ? JSON.rawJSON(context.source)
      : value,
  );
}

function explain(status, { error, reason = `The node answered with status ${status}` }) {
  if (reason === 'Not_Authorized') return 'Wrong user name or password.';
  if (reason === 'Not Found') return 'It does not exist. It may have been deleted.';
  const sentence = `${capitalised(reason).replace(/\.$/, '')}.`;
  if (status === 412) return `${sentence} Edit it, or choose another name.`;
  return error === 'not_authorised' ? `${sentence} Ask an administrator for access.` : sentence;
}

async function failure(response, authorization) {
  const answer = await response.json().catch(() => ({}));
  if (answer.error === 'not_authorized') session.onRefused(authorization);
  return new ApiError(response.status, explain(response.status, answer), answer.problems);
}

/** Resolves to the text of the answer. A `body` that is a string is sent as it is. */
export async function request(method, address, { query, body, headers, timeoutMs } = {}) {
  // A browser resolves such a segment even when it is encoded, and would ask for another object.
  if (/\/\.\.?(\/|$)/.test(address)) {
    throw new ApiError(400, 'A browser cannot address the names "." and "..". Use an AMQP client.');
  }
  const { authorization } = session;
  const isRead = method === 'GET';
  const search = Object.entries(query ?? {}).map(([name, value]) => path`${name}=${value}`);
  const unanswered = () => {
    throw new ApiError(
      0,
      isRead
        ? 'This node is not answering.'
        : 'This node did not answer. Check whether the change was made before you try again.',
    );
  };
  const response = await fetch(`api/${address}?${search.join('&')}`, {
    method,
    body: typeof body === 'object' ? JSON.stringify(body) : body,
    signal: AbortSignal.timeout(timeoutMs ?? (isRead ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS)),
    headers: {
      Authorization: authorization,
      'Content-Type': 'application/json',
      'X-Requested-With': 'Warren console', // Or a 401 opens the browser's own login dialog.
      ...headers,
    },
  }).catch(unanswered);
  if (!response.ok) throw await failure(response, authorization);
  return response.text().catch(unanswered);
}

async function requestJson(method, address, options) {
  const text = await request(method, address, options);
  return text === '' ? null : (options.parse ?? JSON.parse)(text);
}

export const api = {
  // Any other read goes through the log, and polling would keep an idle cluster's disks busy.
  get: (address, query, options) =>
    requestJson('GET', address, { query: { ...query, stale: true }, ...options }),
  put: (address, body) => requestJson('PUT', address, { body }),
  /** Like `put`, but it fails rather than replace what is there. */
  add: (address, body) => requestJson('PUT', address, { body, headers: { 'If-None-Match': '*' } }),
  patch: (address, body) => requestJson('PATCH', address, { body }),
  post: (address, body, query) => requestJson('POST', address, { body, query }),
  delete: (address, headers) => requestJson('DELETE', address, { headers }),
};
