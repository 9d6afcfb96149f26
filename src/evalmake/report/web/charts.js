// The charts, drawn by Chart.js.

const css = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);
const paint =
  (model, opacity = "") =>
  () =>
    css(colour(model)) + opacity;
const shorten = (text, most = innerWidth < 600 ? 18 : 36) =>
  text.length > most ? `${text.slice(0, most / 2)}…${text.slice(1 - most / 2)}` : text;

Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
Object.assign(Chart.defaults, { animation: false, maintainAspectRatio: false });
Chart.defaults.plugins.legend.display = false;
matchMedia("(prefers-color-scheme: dark)").onchange = () =>
  Object.values(Chart.instances).forEach((each) => each.update());

function axis(title, { ticks, grid, ...more } = {}) {
  const color = () => css("--quiet");
  return {
    title: { display: Boolean(title), text: title, color },
    ticks: { color, maxRotation: 0, ...ticks },
    grid: { color: () => css("--line"), ...grid },
    border: { display: false },
    ...more,
  };
}
const rowsAxis = (labels) =>
  axis("", {
    type: "category",
    labels,
    offset: true,
    grid: { display: false },
    ticks: { autoSkip: false, callback: (i) => shorten(labels[i]) },
  });

function chart(description, height, config) {
  const canvas = h("canvas", { role: "img", ariaLabel: description });
  // By then the canvas is in the page, and has a size.
  queueMicrotask(() => {
    for (const old of Object.values(Chart.instances)) if (!old.canvas.isConnected) old.destroy();
    new Chart(canvas, config);
  });
  return h("div.chart", { "--height": `${height}px` }, canvas);
}

const tooltip = (label) => ({
  tooltip: { displayColors: false, callbacks: { title: () => "", label: ({ raw }) => label(raw) } },
});
const dot = (model) => ({
  backgroundColor: paint(model),
  borderColor: paint(model),
  pointRadius: 5,
  pointHoverRadius: 7,
  clip: 10,
});
const heightFor = (points) => Math.max(220, 70 + 28 * points.length);

/** Points have a `model` and a `metric`. */
function scoreChart(points, name) {
  const series = points.flatMap(({ model, metric }) => {
    const at = (x) => ({ x: x ?? metric.value, y: model, metric });
    const ends = { showLine: true, borderWidth: 2, pointStyle: "line", rotation: 90 };
    return [
      { ...dot(model), data: [at(metric.value)] },
      { ...dot(model), ...ends, data: [at(metric.ci_low), at(metric.ci_high)] },
    ];
  });
  return chart(`${name} of each model, with its 95% interval`, heightFor(points), {
    type: "scatter",
    data: { datasets: series },
    options: {
      scales: { x: axis(name), y: rowsAxis(points.map((point) => point.model)) },
      plugins: tooltip(({ y, metric }) => [`${y}: ${number(metric.value)}`, interval(metric)]),
    },
  });
}

/** Points also have what they `spent`. */
function costChart(points, name, unit, format) {
  const spent = points.map((point) => point.spent);
  const type = Math.min(...spent) > 0 && Math.max(...spent) > 30 * Math.min(...spent) ? "logarithmic" : "linear";
  const series = points.map(({ model, metric, spent }) => ({
    ...dot(model),
    label: model,
    data: [{ x: spent, y: metric.value, model }],
  }));
  const round = ({ value }) => type === "linear" || /^[13]\.0/.test(value.toExponential(1));
  const afterBuildTicks = (scale) => (scale.ticks = scale.ticks.filter(round));
  const labels = { color: () => css("--quiet"), usePointStyle: true, boxHeight: 7 };
  return chart(`${name} against ${unit}`, heightFor(points), {
    type: "scatter",
    data: { datasets: series },
    options: {
      scales: {
        x: axis(unit, {
          type,
          beginAtZero: type === "linear",
          afterBuildTicks,
          ticks: { maxTicksLimit: 8, callback: (x) => (x ? format(x) : "0") },
        }),
        y: axis(name, { grace: "10%", ticks: { maxTicksLimit: 6 } }),
      },
      plugins: {
        legend: { display: true, labels },
        ...tooltip(({ x, y, model }) => `${model}: ${number(y)} for ${format(x)}`),
      },
    },
  });
}

/** A line for each series and variant, in a band of its 95% intervals. Points also have their `entry`. */
function stepChart(points, name) {
  const inOrder = points.toSorted((a, b) => a.entry.step - b.entry.step);
  const lines = Map.groupBy(inOrder, ({ entry }) => [entry.series, entry.variant].filter(Boolean).join("/"));
  const series = [...lines].flatMap(([label, steps], place) => {
    const tint = (opacity) => () => css(`--model-${place % 10}`) + opacity;
    const data = (field) =>
      steps.map(({ entry, model, metric }) => ({ x: entry.step, y: metric[field] ?? metric.value, model, metric }));
    const edge = { showLine: true, borderWidth: 0, pointRadius: 0, pointHitRadius: 0, pointHoverRadius: 0 };
    const colours = { backgroundColor: tint(""), borderColor: tint("") };
    return [
      { ...colours, label, showLine: true, borderWidth: 2, pointRadius: 4, clip: 10, data: data("value") },
      { ...edge, data: data("ci_low") },
      { ...edge, data: data("ci_high"), fill: "-1", backgroundColor: tint("22") },
    ];
  });
  const labels = { color: () => css("--quiet"), usePointStyle: true, boxHeight: 7, filter: (item) => item.text };
  return chart(`${name} against step`, 280, {
    type: "scatter",
    data: { datasets: series },
    options: {
      scales: { x: axis("step", { ticks: { maxTicksLimit: 8, precision: 0 } }), y: axis(name, { grace: "5%" }) },
      plugins: {
        legend: { display: true, labels, onClick: null },
        ...tooltip(({ model, metric }) => [`${model}: ${number(metric.value)}`, interval(metric)]),
      },
    },
  });
}

function duration(seconds) {
  const [size, unit] = seconds >= 7200 ? [3600, "h"] : seconds >= 120 ? [60, "min"] : [1, "s"];
  return `${+(seconds / size).toPrecision(3)} ${unit}`;
}

function timeline() {
  const row = (entry) => (report.entries.length > 30 ? entry.model : `${entry.model} · ${entry.dataset}`);
  const spans = report.entries.flatMap((entry) => [
    ...entry.asking.map((times) => ({ entry, times, stage: "Inference" })),
    ...(entry.scoring ? [{ entry, times: entry.scoring, stage: "Scoring" }] : []),
  ]);
  if (!spans.length) return quiet("Nothing has finished.");
  // Results are reused from earlier runs, and the days between those would squeeze every bar to nothing.
  let skipped = 0,
    latest = -Infinity,
    pauses = -1;
  for (const span of spans.sort((a, b) => a.times[0] - b.times[0])) {
    if (span.times[0] - latest > 60)
      [skipped, pauses] = [pauses < 0 ? span.times[0] : skipped + span.times[0] - latest, pauses + 1];
    latest = Math.max(latest, span.times[1]);
    Object.assign(span, { x: span.times.map((time) => time - skipped), y: row(span.entry) });
  }
  const rows = distinct(report.entries.map(row));
  const bars = (label, colour, barThickness) => ({
    label,
    barThickness,
    data: spans.filter((span) => span.stage === label),
    backgroundColor: () => css(colour),
    grouped: false,
    minBarLength: 3,
    borderRadius: 2,
    borderSkipped: false,
  });
  const drawn = chart("When each model was asked and scored", 90 + 22 * rows.length, {
    type: "bar",
    data: { datasets: [bars("Scoring", "--quiet", 6), bars("Inference", "--span", 14)] },
    options: {
      indexAxis: "y",
      scales: { x: axis("", { ticks: { maxTicksLimit: 8, callback: duration } }), y: rowsAxis(rows) },
      plugins: {
        legend: { display: true, reverse: true, align: "end", labels: { color: () => css("--quiet"), boxWidth: 12 } },
        ...tooltip(({ entry, times, stage }) => [
          `${entry.model} on ${entry.dataset}`,
          `${stage}: ${duration(times[1] - times[0])}, from ${formatDate(times[0])}`,
        ]),
      },
    },
  });
  return [
    drawn,
    pauses > 0 && quiet(`Left out: ${plural(pauses, "pause")} of over a minute, such as the time between runs.`),
  ];
}
