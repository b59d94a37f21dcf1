// Numbers as people read them.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

const BYTE_UNITS = [
  ['TiB', 2 ** 40],
  ['GiB', 2 ** 30],
  ['MiB', 2 ** 20],
  ['KiB', 2 ** 10],
  ['B', 1],
];
const TIME_UNITS = [
  ['d', 86400000],
  ['h', 3600000],
  ['min', 60000],
  ['s', 1000],
  ['ms', 1],
];

export const NOTHING = '–';

function scaled(value, units) {
  if (value === null || value === undefined) return NOTHING;
  const [unit, size] = units.find(([, each]) => value >= each) ?? units.at(-1);
  return `${brief.format(value / size)} ${unit}`;
}

export const count = (value) => whole.format(value ?? 0);
export const compact = (value) => short.format(value);
export const bytes = (value) => scaled(value, BYTE_UNITS);
export const time = (ms) => new Date(ms).toLocaleString();
export const rate = (value) => `${value < 10 ? Number(value.toFixed(1)) : count(value)}/s`;
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
export const capitalised = (words) => words[0].toUpperCase() + words.slice(1);
export const yesOrNo = (value) => (value ? 'Yes' : 'No');

/** From a minute up it is two whole units, as in 1 h 30 min. */
export function duration(ms) {
  if (!(ms >= 60000)) return scaled(ms, TIME_UNITS);
  const first = TIME_UNITS.findIndex(([, size]) => ms >= size);
  const [[unit, size], [nextUnit, nextSize]] = TIME_UNITS.slice(first);
  const rest = Math.floor((ms % size) / nextSize);
  return `${count(Math.floor(ms / size))} ${unit}${rest > 0 ? ` ${rest} ${nextUnit}` : ''}`;
}

/** Any value of a header or an argument. */
export const text = (value) => (typeof value === 'string' && value ? value : JSON.stringify(value));

/** The rate of one counter in the `message_stats` of a queue, exchange, channel or overview. */
export const rateOf = (object, counter) => object.message_stats?.[`${counter}_details`]?.rate ?? 0;
