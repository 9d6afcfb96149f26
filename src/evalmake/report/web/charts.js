// The charts of scores. Each returns the `draw` function of a `figure`.

const endsOf = (metric) => [metric.ci_low ?? metric.value, metric.value, metric.ci_high ?? metric.value];
const scoreText = (metric) => number(metric.value) + (metric.ci_low == null ? "" : ` (${interval(metric)})`);

/** Points have a `model` and a `metric`. */
function scoreChart(points, name) {
  const ends = points.flatMap((point) => endsOf(point.metric));
  const axis = linearAxis(name, ends, { limits: points[0].metric.scale });
  const labels = points.map((point) => point.model);
  return (width) => {
    const { shapes, height, x, y } = drawRows(labels, axis, width);
    const marks = points.map(({ model, metric }, row) => {
      const mark = markOf(model);
      const [low, value, high] = endsOf(metric).map(x);
      const caps = [low, high].map((end) => svgLine(end, y(row) - 4, end, y(row) + 4, mark.colour, 2));
      const bar = svgLine(low, y(row), high, y(row), mark.colour, 2);
      return withTooltip(`${model}: ${scoreText(metric)}`, bar, caps, svgMark(value, y(row), mark));
    });
    return { height, shapes: [shapes, marks] };
  };
}

/** Points also have what they `spent`, in the `unit`. */
function costChart(points, name, unit, format) {
  const spent = points.map((point) => point.spent);
  const isWide = Math.min(...spent) > 0 && Math.max(...spent) > 30 * Math.min(...spent);
  const xAxis = isWide
    ? logarithmicAxis(`${unit}, on a log scale`, spent, compact)
    : linearAxis(unit, [0, ...spent], { limits: [0], format: compact });
  // An axis that spans the intervals does not make a tiny difference look large.
  const ends = points.flatMap((point) => endsOf(point.metric));
  const yAxis = linearAxis(name, ends, { limits: points[0].metric.scale });
  const height = Math.max(240, X_AXIS_HEIGHT + 26 * points.length);
  return (width) => {
    const { shapes, box, x, y } = drawAxes(xAxis, yAxis, width, 0, height);
    const placed = points.map(({ model, metric, spent }) => ({
      x: x(spent),
      y: y(metric.value),
      label: model,
      mark: markOf(model),
      tooltip: `${model}: ${number(metric.value)} for ${format(spent)}`,
    }));
    const marks = placed.map((point) => withTooltip(point.tooltip, svgMark(point.x, point.y, point.mark)));
    return { height, shapes: [shapes, drawPointLabels(placed, box), marks] };
  };
}

/** Lines, each in a band of its 95% intervals. A line has a `label`, a `mark`, and `points` with `at` and `metric`. */
function lineChart(lines, name, xAxis, limits) {
  const ends = lines.flatMap((line) => line.points.flatMap((point) => endsOf(point.metric)));
  const yAxis = linearAxis(name, ends, { limits });
  const bandOpacity = Math.min(0.13, 0.5 / lines.length); // Many bands would hide the lines.
  return (width) => {
    const legend = drawLegend(lines, width);
    const height = legend.height + 280;
    const { shapes, x, y } = drawAxes(xAxis, yAxis, width, legend.height, height);
    const drawn = lines.map(({ label, mark, points }) => {
      const inOrder = points.toSorted((a, b) => a.at - b.at);
      const [lows, values, highs] = [0, 1, 2].map((end) => inOrder.map((p) => [x(p.at), y(endsOf(p.metric)[end])]));
      const marks = inOrder.map(({ at, metric }, i) =>
        withTooltip(`${label} at ${formatCount(at)}: ${scoreText(metric)}`, svgMark(...values[i], mark, 5)),
      );
      const stroke = { stroke: mark.colour, "stroke-width": 2, "stroke-dasharray": mark.dashes };
      return [
        svg("polygon", { points: pointList([...lows, ...highs.reverse()]), fill: mark.colour, opacity: bandOpacity }),
        svg("polyline", { points: pointList(values), fill: "none", ...stroke }),
        marks,
      ];
    });
    return { height, shapes: [legend.shapes, shapes, drawn] };
  };
}

/** A line for each checkpoint series and variant. Points also have their `entry`. */
function stepChart(points, name) {
  const bySeries = Map.groupBy(points, ({ entry }) => [entry.series, entry.variant].filter(Boolean).join("/"));
  const lines = [...bySeries.keys()].sort().map((label, place) => ({
    label,
    mark: markAt(place),
    points: bySeries.get(label).map(({ entry, metric }) => ({ at: entry.step, metric })),
  }));
  const steps = points.map((point) => point.entry.step);
  const xAxis = linearAxis("step", steps, { limits: [0], format: formatCount, whole: true });
  return lineChart(lines, name, xAxis, points[0].metric.scale);
}

/** A line for each model, over subsets whose names are lengths. */
function lengthChart(points, name) {
  const lines = points.map(({ entry, model }) => {
    const onAxis = subsetScores(entry, name).map((metric) => ({ at: lengthOf(metric.subset), metric }));
    return { label: model, mark: markOf(model), points: onAxis };
  });
  const subsets = lines.flatMap((line) => line.points.map((point) => [point.at, point.metric.subset]));
  const names = new Map(subsets.sort(([a], [b]) => a - b));
  const ticks = [...names.keys()];
  const xAxis = logarithmicAxis("context length, on a log scale", ticks, (tick) => names.get(tick));
  return lineChart(lines, name, { ...xAxis, ticks }, points[0].metric.scale);
}

/** The number in a subset's name such as `4096`, `32k` or `1M`, and otherwise NaN. */
function lengthOf(subset) {
  const [, digits, suffix] = subset.toLowerCase().match(/^(\d+(?:\.\d+)?)([km]?)$/) ?? [];
  return digits * { "": 1, k: 1e3, m: 1e6 }[suffix];
}
