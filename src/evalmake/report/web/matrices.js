// The tables that only some datasets have. Each function returns nothing for a dataset that it does not suit.

/** Contents on a tint, whose `strength` runs from 0 to 1. */
const tinted = (kind, strength, ...content) => h(`div.tint.${kind}`, { "--strength": String(strength) }, content);

/** A row for each model, and a column for each variant of the prompt or the parameters. */
function variantsMatrix(dataset, name) {
  const entries = byDataset.get(dataset).filter((entry) => entry.variant);
  if (!entries.length) return null;
  const byModel = Map.groupBy(entries, (entry) => entry.base_model);
  const drawScore = datasetScoreCell(dataset, name);
  function variantColumn(variant) {
    const entryFor = (model) => byModel.get(model).find((entry) => entry.variant === variant);
    const column = estimateColumn(variant, (model) => metricOf(entryFor(model), name), direction(entries, name));
    const tier = (model) => timesBeaten(entryFor(model));
    return { ...column, tier, cell: (model) => (entryFor(model) ? drawScore(entryFor(model).model) : "–") };
  }
  function spread(model) {
    const values = byModel.get(model).map((entry) => metricOf(entry, name)?.value);
    return values.includes(undefined) ? null : Math.max(...values) - Math.min(...values);
  }
  const columns = [
    textColumn("Model", (model) => model),
    ...distinct(entries.map((entry) => entry.variant)).map(variantColumn),
    { title: "Spread", note: "highest less lowest", key: spread, best: -1, cell: (model) => number(spread(model)) },
  ];
  const options = { heading: "Models by variants", title: `${name} on ${dataset}, by variant`, id: "variants" };
  return [table(columns, [...byModel.keys()], options), quiet(BOLD_MEANS)];
}

/** Each model's win rate against each rival, if a pairwise judge has several rivals. */
function winRateMatrix(dataset, chosen) {
  const entries = byDataset.get(dataset).filter((entry) => !entry.error);
  const matches = metricNames(entries).map((name) => ({ name, ...winRateAgainst(name) }));
  const byOverall = Map.groupBy(
    matches.filter((match) => match.rival),
    (match) => match.overall,
  );
  if (!byOverall.size) return null;
  const overall = byOverall.has(chosen) ? chosen : [...byOverall.keys()][0];
  function rivalColumn({ name, rival }) {
    const find = (entry) => (entry.model === rival ? null : metricOf(entry, name));
    const column = estimateColumn(rival, find);
    function cell(entry) {
      const lead = (find(entry)?.value ?? 0.5) - 0.5;
      return tinted(lead > 0 ? "good" : "bad", 2 * Math.abs(lead), column.cell(entry));
    }
    return { ...column, head: () => modelName(rival), cell };
  }
  const all = { ...metricColumn(entries, overall), title: "All rivals" };
  const ranking = bestFirst(entries, overall).map((entry) => entry.model);
  const rivals = byOverall.get(overall).sort((a, b) => ranking.indexOf(a.rival) - ranking.indexOf(b.rival));
  const columns = [modelColumn((entry) => entry.model), all, ...rivals.map(rivalColumn)];
  const title = `${overall} on ${dataset}, of each row against each column`;
  return [
    table(columns, entries, { heading: "Win rates", title, id: "wins", sortedBy: 1 }),
    quiet("How often the judge prefers the row's model to the column's, with its 95% interval. A tie is half a win."),
  ];
}

/** For each of a judge's metrics that was checked against the user's labels, how well the two agree. */
function judgeAgreementTables(dataset) {
  const entries = byDataset.get(dataset);
  const fromLabels = entries.flatMap((entry) => entry.metrics.filter((metric) => metric.from_labels));
  const judged = distinct(fromLabels.map((metric) => metric.metric.replace(/_[a-z]+$/, "")));
  return judged.map((name) => {
    const checked = entries.filter((entry) => metricOf(entry, `${name}_agreement`));
    const column = (title, ending) => estimateColumn(title, (entry) => metricOf(entry, name + ending));
    const columns = [
      modelColumn((entry) => entry.model),
      column("Agreement", "_agreement"),
      column("Cohen's kappa", "_kappa"),
      countColumn("Labels", (entry) => metricOf(entry, `${name}_agreement`).n),
      { ...column(name, ""), note: "by the judge" },
      { ...column(name, "_corrected"), note: "corrected by your labels" },
    ];
    const title = `The judge against the labels: ${name} on ${dataset}`;
    return [
      table(columns, checked, { heading: "The judge against your labels", title, id: "labels" }),
      quiet(
        "Kappa is 1 for full agreement, and 0 for chance. disagreements.csv lists the replies on which you differ.",
      ),
    ];
  });
}

/** Each class's row of one model's confusion matrix, with its precision and recall. */
function classesTable({ model, dataset, classes: { labels, confusion, metrics } }, heading) {
  const share = (row, offset) => (metrics[2 * row + offset].n ? metrics[2 * row + offset] : null);
  const totals = confusion.map((counts) => sum(counts) || 1);
  function answerColumn(title, column) {
    const count = (row) => confusion[row][column];
    const kind = (row) => (row === column ? "good" : "bad");
    const cell = (row) => tinted(kind(row), count(row) / totals[row], formatCount(count(row)));
    return { title, cell, key: count };
  }
  const columns = [
    textColumn("Target", (row) => labels[row]),
    ...[...labels, "(no answer)"].map(answerColumn),
    estimateColumn("Precision", (row) => share(row, 0)),
    estimateColumn("Recall", (row) => share(row, 1)),
  ];
  return table(columns, [...labels.keys()], { heading, title: `Confusion matrix of ${model} on ${dataset}` });
}

function confusionMatrix(dataset) {
  const classifiers = byDataset.get(dataset).filter((entry) => entry.classes);
  if (!classifiers.length) return null;
  const names = classifiers.map((entry) => entry.model);
  return drawnFromAddress(h("div.confusion"), (state, choose) => {
    const model = oneOf(names, state.confusion);
    const heading = menu("Confusion matrix of", names, model, (chosen) => choose({ confusion: chosen }));
    return [
      classesTable(entryOf(model, dataset), heading),
      quiet("A row counts the replies to questions with that target. A column is the answer that they gave."),
    ];
  });
}
