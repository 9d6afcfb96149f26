// The run's data. The files of this folder are joined into one module, in the order that page.py gives.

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
const comparisonsByDataset = Map.groupBy(report.comparisons, (comparison) => comparison.dataset);
const entryOf = (model, dataset) => byDataset.get(dataset).find((entry) => entry.model === model);
const metricOf = (entry, name) => entry?.metrics.find((metric) => metric.metric === name);
const subsetScores = (entry, name) =>
  entry.subsets.filter((each) => each.kind === "subset" && each.metric === name && each.value != null);
const metricNames = (entries) => distinct(entries.flatMap((entry) => entry.metrics.map((metric) => metric.metric)));
/** 1 if higher is better, else -1. It takes a metric's scores or comparisons, since its name alone does not tell. */
const directionOf = (scores) => (scores.some((score) => score?.lower_is_better) ? -1 : 1);
const direction = (entries, name) => directionOf(entries.map((entry) => metricOf(entry, name)));

/** For a metric such as `win_rate_vs_old`, the rival and the name of the overall win rate. Otherwise null. */
function winRateAgainst(name) {
  const [, overall, rival, turn = ""] = name.match(/^(.*win_rate)_vs_(.+?)(_turn\d+)?$/) ?? [];
  return models.includes(rival) ? { rival, overall: overall + turn } : null;
}

/** A dataset's metrics, the primary one first. The win rates against each rival are left to their matrix. */
function metricsOf(dataset) {
  const complete = byDataset.get(dataset).filter((entry) => !entry.error);
  // An incomplete entry only guesses at the names.
  const names = metricNames(complete.length ? complete : byDataset.get(dataset));
  return names.filter((name, place) => place === 0 || !winRateAgainst(name));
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
