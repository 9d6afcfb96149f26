// The data, and the parts that every view is made of. The files of this folder are joined into one module.

async function unpack(id) {
  const text = document.getElementById(id).textContent;
  if ("[{".includes(text[0])) return JSON.parse(text);
  const packed = atob(text);
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = packed.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

const report = await unpack("overview-data");
const distinct = (values) => [...new Set(values)];
const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const models = distinct(report.entries.map((entry) => entry.model));
const byDataset = Map.groupBy(report.entries, (entry) => entry.dataset);
const datasets = [...byDataset.keys()];
const entryOf = (model, dataset) => byDataset.get(dataset).find((entry) => entry.model === model);
const metricOf = (entry, name) => entry?.metrics.find((metric) => metric.metric === name);
const metricNames = (entries) => distinct(entries.flatMap((entry) => entry.metrics.map((metric) => metric.metric)));
/** 1 if more is better, else -1. */
const direction = (metric) => (report.lower_is_better.includes(metric) ? -1 : 1);

/** A dataset's metrics. An incomplete entry only guesses at their names. */
function metricsOf(dataset) {
  const complete = byDataset.get(dataset).filter((entry) => !entry.error);
  return metricNames(complete.length ? complete : byDataset.get(dataset));
}

const OUTCOMES = {
  ok: "answered",
  no_answer: "no answer",
  truncated: "truncated",
  refused: "refused",
  too_long: "too long",
  unjudged: "unjudged",
  rejected: "rejected",
  failed: "failed",
};

function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  return (size < 10 ? value.toFixed(3) : size < 1e6 ? value.toFixed(2) : value.toPrecision(3)).replace("-", "−");
}
const signed = (value) => (value > 0 ? "+" : "") + number(value);
const interval = ({ ci_low, ci_high }, format = number) =>
  ci_low == null ? "" : `${format(ci_low)} to ${format(ci_high)}`;
const formatCount = (value) => value.toLocaleString("en");
const formatDate = (seconds) =>
  new Date(seconds * 1000).toLocaleString("en-GB", { dateStyle: "long", timeStyle: "short" });
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const compact = (value) =>
  value ? value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }) : "–";
const money = (value) =>
  value == null ? "–" : value && value < 0.1 ? String(+value.toPrecision(2)) : value.toFixed(2);

/** `h("p.quiet", {title: "…"}, "text", child)`. A string is always text: nothing in this page parses markup. */
function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (key.startsWith("--")) element.style.setProperty(key, value);
      else element[key] = value;
    }
  }
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren(
    ...children.flat(Infinity).filter((child) => child != null && child !== false && child !== ""),
  );
  return element;
}

const colour = (model) => `--model-${models.indexOf(model) % 10}`;
const modelName = (model) => h("span.model", { "--colour": `var(${colour(model)})` }, model);
const quiet = (...text) => h("p.quiet", text);
const card = (title, ...body) => h("section.card", h("h2", title), body);

/** Options are values, or pairs of a value and its label. */
function menu(label, options, chosen, onchange) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const items = pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h(
    "label",
    h("span", label),
    h("select", { ariaLabel: label, onchange: (event) => onchange(event.target.value) }, items),
  );
}

/** Replaces an element's children, and keeps the keyboard focus. */
function redraw(element, ...children) {
  const label = element.contains(document.activeElement) && document.activeElement.ariaLabel;
  fill(element, children);
  if (label)
    [...element.querySelectorAll("[aria-label]")]
      .find((each) => each.ariaLabel === label)
      ?.focus({ preventScroll: true });
}

/** A long list, drawn a page at a time. At first, enough pages are drawn to include the item at index `reach`. */
function paged(items, size, draw, reach = 0) {
  const list = h("div");
  const more = h("button.more", { onclick: showMore });
  function showMore() {
    const firstNew = list.children.length;
    extend();
    list.children[firstNew].querySelector("summary, a, button")?.focus();
  }
  function extend() {
    list.append(...items.slice(list.children.length, list.children.length + size).map(draw));
    more.hidden = list.children.length >= items.length;
    more.textContent = `Show more (${formatCount(items.length - list.children.length)} left)`;
  }
  do extend();
  while (list.children.length <= reach && !more.hidden);
  return [list, more];
}

/** A value and its interval as a small picture, on a scale from `low` to `high`. */
function whisker(value, { ci_low, ci_high }, low, high, kind = "") {
  const at = (x) => `${(100 * ((x ?? value) - low)) / (high - low || 1)}%`;
  return h(`span.whisker.${kind}`, { "--low": at(ci_low), "--value": at(value), "--high": at(ci_high) });
}
