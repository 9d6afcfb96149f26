// The SVG parts of a chart: shapes, text, axes and legends. Lengths are in pixels.

const FONT = "Helvetica, Arial, sans-serif";
const LINE_HEIGHT = 15;
const textMeasurer = Object.assign(new OffscreenCanvas(1, 1).getContext("2d"), { font: `12px ${FONT}` });
const textWidth = (text) => textMeasurer.measureText(text).width;

/** `svg("line", {x1: 0}, child)`. As with `h`, a string is always text. */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

const svgText = (x, y, text, attributes) => svg("text", { x, y, dy: "0.35em", ...attributes }, text);
const svgLine = (x1, y1, x2, y2, stroke, width = 1) => svg("line", { x1, y1, x2, y2, stroke, "stroke-width": width });
const withTooltip = (text, ...shapes) => svg("g", {}, svg("title", {}, text), shapes);
const pointList = (points) => points.map((point) => point.map((x) => x.toFixed(1)).join(",")).join(" ");

function svgMark(x, y, { colour, shape }, size = 6) {
  return svg("polygon", { points: pointList(shape.map(([dx, dy]) => [x + size * dx, y + size * dy])), fill: colour });
}

/** Cuts out the middle of a text that is too wide, because the names of models differ at either end. */
function shortened(text, width) {
  const letters = [...text];
  let half = Math.min(100, Math.floor(letters.length / 2));
  let shown = text;
  while (textWidth(shown) > width && half > 1) {
    half--;
    shown = `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
  }
  return shown;
}

// An axis has a `title`, the values at its two ends, `ticks`, their `format`, and whether it is `logarithmic`.

/** An axis with round ticks that covers the values, and stays within the `limits` of their scale. */
function linearAxis(title, values, { limits = [], format, whole = false } = {}) {
  let low = Math.min(...values);
  let high = Math.max(...values);
  function widenTo(lower, higher) {
    low = Math.min(low, Math.max(lower, limits[0] ?? -Infinity));
    high = Math.max(high, Math.min(higher, limits[1] ?? Infinity));
  }
  if (high - low <= 1e-9 * Math.abs(high)) {
    const room = Math.abs(high) / 10 || 1;
    widenTo(low - room, high + room);
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const roundStep = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= (high - low) / 6);
  const step = whole ? Math.max(1, roundStep) : roundStep;
  widenTo(Math.floor(low / step) * step, Math.ceil(high / step) * step);
  const first = Math.ceil(low / step - 1e-9);
  const count = Math.floor(high / step + 1e-9) - first + 1;
  const ticks = Array.from({ length: count }, (_, i) => +((first + i) * step).toPrecision(12));
  const plain = (value) => (Math.abs(value) < 1e6 ? String(value) : value.toExponential()).replace(/^-/, "−");
  return { title, low, high, ticks, format: format ?? plain };
}

/** An axis for positive values, with ticks at 1, 3, 10, 30 and so on. */
function logarithmicAxis(title, values, format) {
  const low = Math.min(...values) / 1.5;
  const high = Math.max(...values) * 1.5;
  const ticks = [];
  for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) ticks.push(10 ** power, 3 * 10 ** power);
  return { title, low, high, ticks: ticks.filter((tick) => tick >= low && tick <= high), format, logarithmic: true };
}

/** The function from a value to its place, if the axis runs from `start` to `end`. */
function placer({ low, high, logarithmic }, start, end) {
  const warp = logarithmic ? Math.log : Number;
  return (value) => start + ((end - start) * (warp(value) - warp(low))) / (warp(high) - warp(low) || 1);
}

const X_AXIS_HEIGHT = 42;

/** The grid lines in a box, and the labels below it. A label is left out if it would touch the one before. */
function drawXAxis(axis, { left, right, top, bottom }) {
  const x = placer(axis, left, right);
  const centred = { "text-anchor": "middle", fill: "var(--quiet)" };
  const shapes = [];
  let taken = -Infinity;
  for (const tick of axis.ticks) {
    const label = axis.format(tick);
    shapes.push(svgLine(x(tick), top, x(tick), bottom, "var(--line)"));
    if (x(tick) - textWidth(label) / 2 < taken) continue;
    shapes.push(svgText(x(tick), bottom + 12, label, { ...centred, class: "x-tick" }));
    taken = x(tick) + textWidth(label) / 2 + 8;
  }
  return [shapes, svgText((left + right) / 2, bottom + 31, shortened(axis.title, right - left), centred)];
}

/** Two axes, below `top`. Returns their `shapes`, the `box` between them, and the placers `x` and `y`. */
function drawAxes(xAxis, yAxis, width, top, height) {
  const left = 30 + Math.max(...yAxis.ticks.map((tick) => textWidth(yAxis.format(tick))));
  const box = { left, right: width - 24, top: top + 12, bottom: height - X_AXIS_HEIGHT };
  const y = placer(yAxis, box.bottom, box.top);
  const grid = yAxis.ticks.map((tick) => [
    svgLine(box.left, y(tick), box.right, y(tick), "var(--line)"),
    svgText(left - 9, y(tick), yAxis.format(tick), { "text-anchor": "end", fill: "var(--quiet)", class: "y-tick" }),
  ]);
  const turned = { "text-anchor": "middle", fill: "var(--quiet)", transform: "rotate(-90)" };
  const title = svgText(-(box.top + box.bottom) / 2, 8, shortened(yAxis.title, box.bottom - box.top), turned);
  return { shapes: [drawXAxis(xAxis, box), grid, title], box, x: placer(xAxis, box.left, box.right), y };
}

/**
 * A row for each label, over an x axis. If the labels would take too much of the width, each goes above its row.
 * Returns the `shapes`, the `height`, the placer `x`, and `y`, which gives the middle of a row by its index.
 */
function drawRows(labels, axis, width, top = 0) {
  const labelWidth = Math.max(...labels.map(textWidth)) + 14;
  const above = labelWidth > 0.45 * width;
  const rowHeight = above ? 36 : 26;
  const bottom = top + Math.max(rowHeight * labels.length, 200);
  const box = { left: above ? 22 : labelWidth, right: width - 24, top, bottom };
  const y = (row) => top + ((row + 0.5) * (bottom - top)) / labels.length + (above ? 7 : 0);
  const names = labels.map((label, row) =>
    above
      ? svgText(0, y(row) - LINE_HEIGHT, shortened(label, width))
      : svgText(labelWidth - 12, y(row), label, { "text-anchor": "end" }),
  );
  const x = placer(axis, box.left, box.right);
  return { shapes: [drawXAxis(axis, box), names], height: bottom + X_AXIS_HEIGHT, x, y };
}

/** Items have a `label` and a `mark`. They wrap like words. */
function drawLegend(items, width) {
  let x = 0;
  let y = 9;
  const shapes = items.map(({ label, mark }) => {
    const text = shortened(label, width - 16);
    if (x > 0 && x + 16 + textWidth(text) > width) {
      x = 0;
      y += 19;
    }
    const drawn = [svgMark(x + 6, y, mark), svgText(x + 16, y, text)];
    x += textWidth(text) + 32;
    return drawn;
  });
  return { shapes, height: y + 12 };
}

/** Puts each point's `label` at the nearest free place in the box, with a line to the point if that is far. */
function drawPointLabels(points, box) {
  const overlap = (a, b) => a.left < b.right && b.left < a.right && Math.abs(a.y - b.y) < LINE_HEIGHT - 1;
  const taken = points.map(({ x, y }) => ({ left: x - 6, right: x + 6, y }));
  return points.map(({ x, y, label, mark }) => {
    const text = shortened(label, box.right - box.left);
    const width = textWidth(text);
    const lefts = [x + 10, x - 10 - width].map((left) =>
      Math.max(box.left + 2, Math.min(left, box.right + 20 - width)),
    );
    const places = [];
    for (let shift = 0; shift < box.bottom - box.top; shift += LINE_HEIGHT / 3)
      for (const row of [y - shift, y + shift].filter((each) => each >= box.top - 4 && each <= box.bottom))
        places.push(...lefts.map((left) => ({ left, right: left + width, y: row })));
    const place = places.find((each) => !taken.some((other) => overlap(each, other))) ?? places[0];
    taken.push(place);
    const nearestX = Math.max(place.left - 2, Math.min(x, place.right + 2));
    const isFar = Math.hypot(nearestX - x, place.y - y) > 11;
    const leader = isFar && svgLine(x, y, nearestX, place.y, mark.colour, 0.7);
    return [leader, svgText(place.left, place.y, text, { class: "point-label" })];
  });
}
