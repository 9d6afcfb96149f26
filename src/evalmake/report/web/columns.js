// The table columns of scores, tokens and cost, which several tables share.

const ownSpending = (entry) => entry.spending.find((spent) => !spent.judge);
const judgeSpending = (entries) => entries.flatMap((entry) => entry.spending.filter((spent) => spent.judge));
const tokens = (spending, ...kinds) => sum(spending.flatMap((spent) => kinds.map((kind) => spent.meter.usage?.[kind])));

/** Unknown unless every reply has a price. */
function cost(spending) {
  const used = spending.filter((spent) => spent.meter.replies);
  return used.length && used.every((spent) => spent.cost != null) ? sum(used.map((spent) => spent.cost)) : null;
}

/**
 * The token and cost columns that are not empty. `entries(row)` gives the entries that a row adds up.
 * A total is partial unless `expected` of them are complete and were not stopped early. It is then marked, and ranks last.
 */
function spendingColumns(rows, entries, expected = 1) {
  const own = (row) => entries(row).map(ownSpending);
  const completed = (row) => entries(row).filter((entry) => !entry.error && !stoppedEarly(entry)).length;
  const isPartial = (row) => completed(row) < expected;
  function column(title, note, total, format) {
    function cell(row) {
      if (total(row) == null) return "–";
      const hint = `It covers all questions of ${completed(row)} of ${plural(expected, "dataset")}`;
      return [format(total(row)), isPartial(row) && h("small.warn", { title: hint }, "partial")];
    }
    const tier = (row) => Number(isPartial(row));
    const fields = (row) => ({ "": total(row), ...(isPartial(row) && { partial: true }) });
    return rows.some((row) => total(row) != null) && { title, note, cell, key: total, tier, fields, best: -1 };
  }
  return [
    column("Cost", "", (row) => cost(own(row)), money),
    column("Cost", "judges", (row) => cost(judgeSpending(entries(row))), money),
    column("Tokens", "in", (row) => tokens(own(row), "input_tokens") || null, compact),
    column("Tokens", "out", (row) => tokens(own(row), "output_tokens") || null, compact),
  ].filter(Boolean);
}

/** A plain column of values with their intervals. `find(row)` is the row's metric, if it has one. */
function estimateColumn(title, find, best = 1) {
  return {
    title,
    best,
    key: (row) => find(row)?.value,
    cell: (row) => [number(find(row)?.value), h("small", interval(find(row) ?? {}))],
    fields: (row) => ({ "": find(row)?.value, ci_low: find(row)?.ci_low, ci_high: find(row)?.ci_high }),
  };
}

/** The same for a table whose rows are entries. */
function metricColumn(entries, name) {
  return { ...estimateColumn(name, (entry) => metricOf(entry, name), direction(entries, name)), tier: timesBeaten };
}

const bestFirst = (entries, name) => sortedRows(entries, metricColumn(entries, name), 1);

/** A count for each outcome other than ok. It is highlighted if it is over 5% of the samples. */
function outcomeTags({ outcomes = {} }) {
  const many = (name) => outcomes[name] > sum(Object.values(outcomes)) / 20;
  const names = Object.keys(OUTCOMES).filter((name) => name !== "ok" && outcomes[name]);
  return names.map((name) =>
    h(many(name) ? "small.warn" : "small.minor", `${formatCount(outcomes[name])} ${OUTCOMES[name]}`),
  );
}

/** The count of rows to which the scorer gave None. They have no outcome of their own, so it comes from the note. */
function leftOutTag({ note = "" }) {
  const counts = note.match(/\d+ left out by the scorer/g) ?? [];
  return counts.map((text) => h("small.warn", text));
}

/** The best models, and those that a paired test cannot tell from them. There are none if nothing was tested. */
function leadingModels(name, find, comparisons, candidates) {
  const tests = comparisons.filter((each) => each.metric === name);
  if (!tests.length) return [];
  const standing = (model) => directionOf(tests) * (find(model)?.value ?? NaN);
  const best = Math.max(...candidates.map(standing).filter((value) => !isNaN(value)));
  const leaders = candidates.filter((model) => standing(model) === best);
  const ties = tests.filter((each) => !each.better).map((each) => [each.model_a, each.model_b]);
  const isTied = (model) => ties.some((pair) => pair.includes(model) && pair.includes(leaders[0]));
  return candidates.filter((model) => leaders.includes(model) || isTied(model));
}

/** A function that draws a metric's whisker. Only on a known scale does it lie on a track from worst to best. */
function whiskerOnScale(metrics) {
  const [low, high] = metrics[0]?.scale ?? [];
  const ends = metrics.flatMap(endsOf);
  if (low != null && high != null)
    return (metric) => whisker(metric.value, metric, Math.min(low, ...ends), Math.max(high, ...ends));
  if (metrics.length < 2) return () => null;
  return (metric) => whisker(metric.value, metric, Math.min(...ends), Math.max(...ends), "unscaled");
}

/**
 * Draws a model's score on one metric. `find(model)` is its metric, and `cause(model)` says why it has no value.
 * `entry(model)` is its entry, if the score is of one dataset.
 */
function scoreCell(name, find, cause, comparisons, entry = () => null) {
  const unbeaten = models.filter((model) => !timesBeaten(entry(model)));
  const leading = leadingModels(name, find, comparisons, unbeaten);
  const drawWhisker = whiskerOnScale(models.map(find).filter((metric) => metric?.value != null));
  return (model) => {
    const metric = find(model);
    if (metric?.value == null) {
      if (!cause(model)) return h("span.quiet", "–");
      return [h("span.tag.warn", "incomplete"), h("small.cause.minor", { title: cause(model) }, cause(model))];
    }
    return h(
      `div.score.${leading.includes(model) ? "best" : ""}`,
      { title: metric.note ?? "" },
      h("b", number(metric.value)),
      drawWhisker(metric),
      h("small", metric.baseline ? "the baseline" : interval(metric)),
      stoppedEarly(entry(model)) && h("small", `stopped at ${plural(entry(model).stopping.questions, "question")}`),
      outcomeTags(metric),
      leftOutTag(metric),
    );
  };
}

/** The same for a metric of one dataset. */
function datasetScoreCell(dataset, name) {
  const entry = (model) => entryOf(model, dataset);
  const find = (model) => metricOf(entry(model), name);
  return scoreCell(name, find, (model) => entry(model)?.error, comparisonsByDataset.get(dataset) ?? [], entry);
}

const BOLD_MEANS = "Bold marks the best, and those that a paired test cannot tell from it.";
