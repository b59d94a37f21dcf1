// A live line chart of what this tab has seen.

import { h, show } from './dom.js';
import * as format from './format.js';

const { Chart } = globalThis; // From the script that index.html loads first.

const SPAN_MIN_S = 60;
const SPAN_MAX_S = 300;
const GAP_S = 5;

const colorOf = (element) => getComputedStyle(element).color;
const ago = (seconds) => (seconds > -0.5 ? 'now' : `${Math.round(-seconds)} s ago`);

function configuration(names, { formatValue, formatTick = format.compact, precision = 0 }) {
  const label = ({ dataset, parsed }) => ` ${dataset.label}: ${formatValue(parsed.y)}`;
  const grid = { drawBorder: false, drawTicks: false };
  return {
    type: 'line',
    data: { datasets: names.map((name) => ({ label: name, data: [], spanGaps: GAP_S, clip: 4 })) },
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: 'index', intersect: false },
      elements: {
        point: {
          radius: ({ dataIndex, dataset }) => (dataIndex === dataset.data.length - 1 ? 2 : 0),
        },
        line: { borderWidth: 2, cubicInterpolationMode: 'monotone' },
      },
      plugins: {
        legend: { display: false },
        tooltip: { callbacks: { label, title: ([{ parsed }]) => ago(parsed.x) } },
      },
      scales: {
        x: {
          type: 'linear',
          max: 0,
          grid: { ...grid, display: false },
          ticks: { callback: ago, count: 3, maxRotation: 0, padding: 6, align: 'inner' },
        },
        y: {
          min: 0,
          suggestedMax: 1,
          grid,
          ticks: {
            callback: (value) => formatTick(value),
            maxTicksLimit: 5,
            padding: 6,
            precision,
          },
        },
      },
    },
  };
}

/** `names` are the lines'. Pass the same `samples` again to carry on where a chart left off. */
export function liveChart(title, names, options, samples = []) {
  const readings = names.map(() => h('strong', format.NOTHING));
  const swatches = names.map((name, i) => h(`span.swatch.series-${i + 1}`));
  const legend = h(
    'ul.legend',
    names.map((name, i) => h('li', swatches[i], name, readings[i])),
  );
  const canvas = h('canvas', { role: 'img', 'aria-label': `${title} over the last minutes` });
  const element = h('section.card.chart', h('h2', title), legend, h('div.plot', canvas));
  let chart;

  // The colours come from the style sheet each time, as the theme may have changed.
  function draw(now) {
    Chart.defaults.font.family = getComputedStyle(element).fontFamily;
    chart ??= new Chart(canvas, configuration(names, options));
    chart.data.datasets.forEach((dataset, i) => {
      dataset.data = samples.map(({ at, values }) => ({ x: at - now, y: values[i] }));
      dataset.borderColor = dataset.backgroundColor = colorOf(swatches[i]);
    });
    const { x, y } = chart.options.scales;
    x.min = -Math.max(SPAN_MIN_S, 20 * Math.ceil((now - samples[0].at) / 20));
    x.ticks.color = y.ticks.color = colorOf(legend);
    y.grid.color = getComputedStyle(element).borderTopColor;
    chart.update();
  }

  /** One value for each line, or null for a gap. */
  function add(...values) {
    if (!element.isConnected) return;
    const now = performance.now() / 1000;
    samples.push({ at: now, values });
    while (now - samples[0].at > SPAN_MAX_S) samples.shift();
    values.forEach((value, i) =>
      show(readings[i], value === null ? format.NOTHING : options.formatValue(value)),
    );
    draw(now);
  }

  /** Puts earlier points, {agoS, values} from the oldest on, in place of those that it has. */
  function recall(points) {
    const now = performance.now() / 1000;
    samples.splice(0, Infinity, ...points.map(({ agoS, values }) => ({ at: now - agoS, values })));
  }

  return { element, add, recall };
}

/** Chart.js holds on to every chart until it is told to let go. */
export function destroyCharts() {
  for (const chart of Object.values(Chart.instances)) chart.destroy();
}
