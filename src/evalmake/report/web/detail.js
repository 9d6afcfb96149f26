// One dataset in detail, in the Overview: its charts, its outcomes and its subsets. Its matrices are in matrices.js.
// A point is a model that has a score, with its `entry` and its `metric`.

const subsetName = (subset) => subset || "(none)";

function costFigure(points, name, subject) {
  if (points.some((point) => stoppedEarly(point.entry))) return null; // Their costs are for different questions.
  const own = (point) => [ownSpending(point.entry)];
  const priced = points.some((point) => cost(own(point)) != null);
  const spent = (point) => (priced ? cost(own(point)) : tokens(own(point), "input_tokens", "output_tokens") || null);
  const unit = priced ? "cost" : "tokens";
  const known = points.filter((point) => spent(point) != null).map((point) => ({ ...point, spent: spent(point) }));
  if (!known.length) return null;
  const lacking = points.filter((point) => spent(point) == null).map((point) => point.model);
  return figure(
    `Score against ${unit}`,
    `${subject} against ${unit}`,
    costChart(known, name, unit, priced ? money : compact),
    lacking.length > 0 && `No figure for the ${unit} of ${lacking.join(", ")}.`,
  );
}

/** Whether the subsets are lengths of context: they are numbers, and either large ones or from a column named so. */
function hasLengthSubsets(entry, name) {
  const lengths = subsetScores(entry, name).map((each) => lengthOf(each.subset));
  if (lengths.length < 2 || !lengths.every((length) => length > 0)) return false;
  const isNamedSo = /length|context|token/i.test(entry.provenance.task.subset ?? "");
  return isNamedSo || lengths.every((length) => length % 500 === 0 || length % 512 === 0);
}

function scoreFigures(points, name, subject) {
  const withIntervals = (heading, title, draw) =>
    figure(`${heading}, with 95% intervals`, `${title}, with 95% intervals`, draw);
  const steps = points.filter((point) => point.entry.series);
  const lengths = points.filter((point) => hasLengthSubsets(point.entry, name));
  return [
    steps.length > 0 && withIntervals("Score against step", `${subject} against step`, stepChart(steps, name)),
    lengths.length > 0 &&
      withIntervals("Score against context length", `${subject} against context length`, lengthChart(lengths, name)),
    h("div.figures", withIntervals("Scores", subject, scoreChart(points, name)), costFigure(points, name, subject)),
  ];
}

/** A link to the Samples view, unless the dataset has no samples there. */
function samplesLink(entry, text, filters) {
  if (entry.private || entry.error) return text;
  return h("a", { href: addressOf("samples", { dataset: entry.dataset, ...filters }) }, text);
}

function outcomesTable(entries, name, subject) {
  const metric = (entry) => metricOf(entry, name) ?? entry.metrics[0];
  function outcomeColumn(outcome) {
    const count = (entry) => metric(entry).outcomes?.[outcome] ?? 0;
    const link = (entry) => samplesLink(entry, formatCount(count(entry)), { model: entry.model, show: outcome });
    const cell = (entry) => (count(entry) && outcome !== "ok" ? link(entry) : formatCount(count(entry)));
    return entries.some(count) && { title: OUTCOMES[outcome], key: count, cell };
  }
  function notes(entry) {
    const isPlainCount = (note) => /^\d+ \w+$/.test(note); // Those have columns of their own.
    const all = metric(entry).note.split(", ");
    return entry.error || all.filter((note) => !isPlainCount(note)).join(", ");
  }
  const columns = [
    modelColumn((entry) => entry.model),
    metricColumn(entries, name),
    countColumn("Questions", (entry) => metric(entry).n ?? 0),
    ...Object.keys(OUTCOMES).map(outcomeColumn),
    ...spendingColumns(entries, (entry) => [entry]),
    entries.some(notes) && { title: "Notes", cell: (entry) => h("span.prose", notes(entry)) },
  ];
  const options = { heading: "Outcomes", title: `${subject}, with outcomes`, id: "outcomes", sortedBy: 1 };
  return table(columns.filter(Boolean), entries, options);
}

function subsetsTable(points, name, subject) {
  const label = (metric) => (metric.kind === "subset" ? subsetName(metric.subset) : `(${metric.kind} average)`);
  const found = points.map(({ entry }) => {
    const metrics = entry.subsets.filter((metric) => metric.metric === name);
    return new Map(metrics.map((metric) => [label(metric), metric]));
  });
  const rows = distinct(found.flatMap((subsets) => [...subsets.keys()]));
  if (!rows.length) return null;
  const counts = (row) => found.map((subsets) => subsets.get(row)?.n ?? 0);
  // After `until` or failures, the models have scores on different numbers of questions.
  const countsAgree = rows.every((row) => distinct(counts(row)).length === 1);
  function scoreColumn({ model, entry }, i) {
    const column = estimateColumn(model, (row) => found[i].get(row), direction([entry], name));
    const ownCount = {
      cell: (row) => [column.cell(row), h("small", plural(counts(row)[i], "question"))],
      fields: (row) => ({ ...column.fields(row), n: counts(row)[i] }),
    };
    return { ...column, head: () => modelName(model), ...(!countsAgree && ownCount) };
  }
  const columns = [
    textColumn("Subset", (row) => row),
    ...(countsAgree ? [countColumn("Questions", (row) => counts(row)[0])] : []),
    ...points.map(scoreColumn),
  ];
  return table(columns, rows, { heading: "Subsets", title: `${subject}, by subset`, id: "subsets" });
}

function datasetDetail(state, choose) {
  const dataset = oneOf(datasets, state.dataset);
  const name = oneOf(metricsOf(dataset), state.metric);
  const subject = `${name} on ${dataset}`;
  const entries = byDataset.get(dataset);
  const points = bestFirst(entries, name)
    .map((entry) => ({ entry, model: entry.model, metric: metricOf(entry, name) }))
    .filter((point) => point.metric?.value != null);
  return [
    h(
      "div.controls",
      h("h2", "In detail"),
      menu("Dataset", datasets, dataset, (chosen) => choose({ dataset: chosen, metric: "" })),
      menu("Metric", metricsOf(dataset), name, (chosen) => choose({ metric: chosen })),
    ),
    points.length > 0 && scoreFigures(points, name, subject),
    variantsMatrix(dataset, name),
    winRateMatrix(dataset, name),
    judgeAgreementTables(dataset),
    outcomesTable(entries, name, subject),
    subsetsTable(points, name, subject),
    confusionMatrix(dataset),
  ];
}
