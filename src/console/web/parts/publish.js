import { exchangePath } from '../lib/address.js';
import { api } from '../lib/api.js';
import { openForm } from '../lib/dialog.js';
import { areaField, checkField, jsonField, numberField, textField } from '../lib/form.js';

const PERSISTENT = 2;

/** To a queue, the way is the default exchange with the queue's name as the key. */
export function openPublish({ vhost, exchange = '', queue, isDelayed = false }) {
  async function submit({
    routing_key: key = queue,
    payload,
    isBase64,
    headers,
    properties,
    delay,
  }) {
    const { routed } = await api.post(`${exchangePath(vhost, exchange)}/publish`, {
      routing_key: key,
      payload,
      payload_encoding: isBase64 ? 'base64' : 'string',
      properties: {
        delivery_mode: PERSISTENT,
        headers: { 'x-delay': delay, ...headers },
        ...properties,
      },
    });
    if (!routed && !(delay > 0)) {
      throw new Error(
        'No queue took the message, so it was dropped. Check the key and the bindings.',
      );
    }
    return 'Published the message.';
  }
  openForm({
    title: 'Publish a message',
    action: 'Publish',
    fields: [
      queue === undefined && textField('routing_key', 'Routing key'),
      isDelayed && numberField('delay', 'Delay in milliseconds', { min: 0 }),
      areaField('payload', 'Body', { rows: 5 }),
      checkField('isBase64', 'The body is written in base64'),
      jsonField('headers', 'Headers', { rows: 2, placeholder: '{"tenant": "eu"}' }),
      jsonField('properties', 'Properties', { rows: 2, placeholder: '{"priority": 5}' }),
    ],
    submit,
  });
}
