// The leaderboard, and one dataset in detail.

const ownSpending = (entry) => entry.spending.find((spent) => !spent.judge);
const judgeSpending = (entries) => entries.flatMap((entry) => entry.spending.filter((spent) => spent.judge));
const tokens = (spending, ...kinds) => sum(spending.flatMap((spent) => kinds.map((kind) => spent.meter.usage?.[kind])));
/** Unknown unless every reply has a price. */
function cost(spending) {
  const used = spending.filter((spent) => spent.meter.replies);
  return used.length && used.every((spent) => spent.cost != null) ? sum(used.map((spent) => spent.cost)) : null;
}

/** The token and cost columns that are not empty. `entries(row)` gives the entries that a row adds up. */
function spendingColumns(rows, entries) {
  const own = (row) => entries(row).map(ownSpending);
  return [
    ["Tokens", "in", (row) => tokens(own(row), "input_tokens") || null, compact],
    ["Tokens", "out", (row) => tokens(own(row), "output_tokens") || null, compact],
    ["Cost", "", (row) => cost(own(row)), money],
    ["Cost", "judges", (row) => cost(judgeSpending(entries(row))), money],
  ]
    .filter(([, , key]) => rows.some((row) => key(row) != null))
    .map(([title, note, key, format]) => ({ title, note, key, best: -1, cell: (row) => format(key(row)) }));
}

/** A count for each outcome other than ok. It is highlighted if it is over 5% of the samples. */
function outcomeTags({ outcomes = {} }) {
  const many = (name) => outcomes[name] > sum(Object.values(outcomes)) / 20;
  const names = Object.keys(OUTCOMES).filter((name) => name !== "ok" && outcomes[name]);
  return names.map((name) =>
    h(many(name) ? "small.warn" : "small", `${formatCount(outcomes[name])} ${OUTCOMES[name]}`),
  );
}

/** The count of rows to which the scorer gave None. They have no outcome of their own, so it comes from the note. */
function leftOutTag({ note = "" }) {
  const counts = note.match(/\d+ left out by the scorer/g) ?? [];
  return counts.map((text) => h("small.warn", text));
}

/** A column of scores. `find(row)` is the row's metric; `cause(row)` says why it has no value. */
function scoreColumn(title, name, rows, find, cause, comparisons = []) {
  const known = rows.map(find).filter((metric) => metric?.value != null);
  const ends = known.flatMap((metric) => [metric.value, metric.ci_low ?? metric.value, metric.ci_high ?? metric.value]);
  const best = direction(name) * Math.max(...known.map((metric) => direction(name) * metric.value));
  const leaders = rows.filter((row) => find(row)?.value === best);
  const close = comparisons.filter((c) => c.metric === name && !c.better).map((c) => [c.model_a, c.model_b]);
  const leading = known.length > 1 ? [...leaders, ...close.filter((pair) => pair.includes(leaders[0])).flat()] : [];
  function cell(row) {
    const metric = find(row);
    if (metric?.value == null)
      return cause(row)
        ? [h("span.tag.warn", "incomplete"), h("small.cause", { title: cause(row) }, cause(row))]
        : h("span.quiet", "–");
    return h(
      `div.score.${leading.includes(row) ? "best" : ""}`,
      { title: metric.note ?? "" },
      h("b", number(metric.value)),
      whisker(metric.value, metric, Math.min(0, ...ends), Math.max(1, ...ends)),
      h("small", interval(metric)),
      outcomeTags(metric),
      leftOutTag(metric),
    );
  }
  const kind = known[0]?.kind === "macro" ? ", macro" : "";
  return {
    title,
    note: name + kind + (direction(name) < 0 ? " ↓" : ""),
    best: direction(name),
    key: (row) => find(row)?.value,
    cell,
  };
}

function leaderboard() {
  const groups = [...Map.groupBy(report.groups, (group) => group.name)].map(([title, members]) => {
    const name = (members.find((group) => group.metric.value != null) ?? members[0]).metric.metric;
    const find = (model) =>
      members.find((g) => g.model === model && (g.metric.metric === name || g.metric.value == null))?.metric;
    return scoreColumn(`${title} (group)`, name, models, find, (model) => find(model)?.note);
  });
  const comparisons = Map.groupBy(report.comparisons, (comparison) => comparison.dataset);
  const scores = datasets.map((dataset) => {
    const [name] = metricsOf(dataset);
    const find = (model) => metricOf(entryOf(model, dataset), name);
    const column = scoreColumn(
      dataset,
      name,
      models,
      find,
      (model) => entryOf(model, dataset)?.error,
      comparisons.get(dataset),
    );
    const { questions, of } = byDataset.get(dataset).find((entry) => !entry.error)?.provenance ?? {};
    const part = questions < of ? ` · ${formatCount(questions)} of ${formatCount(of)}` : "";
    return { ...column, note: column.note + part };
  });
  const byModel = Map.groupBy(report.entries, (entry) => entry.model);
  const names = { title: "Model", cell: modelName, key: (model) => model, best: -1 };
  return h(
    "section.card.leaderboard",
    h("h2", "Leaderboard"),
    table([names, ...groups, ...scores, ...spendingColumns(models, (model) => byModel.get(model))], models, { sortedBy: 1 }),
    quiet(
      "Each score has its 95% interval. ",
      models.length > 1 && [
        "Bold marks the best, and on a dataset also those that a ",
        h("a", { href: "#compare" }, "paired test"),
        " cannot tell from it.",
      ],
    ),
  );
}

function incomplete() {
  const causes = Map.groupBy(
    report.entries.filter((entry) => entry.error),
    (entry) => `${entry.model}\n${entry.error}`,
  );
  const line = (entries) =>
    h("li", h("b", entries[0].model), ` on ${entries.map((entry) => entry.dataset).join(", ")}: `, entries[0].error);
  return (
    causes.size > 0 && h("section.notice", h("h2", "This run is incomplete"), h("ul", [...causes.values()].map(line)))
  );
}

function costFigure(points, name) {
  const priced = points.map((point) => ({ ...point, spent: cost([ownSpending(point.entry)]) }));
  const metered = points.map((point) => ({
    ...point,
    spent: tokens([ownSpending(point.entry)], "input_tokens", "output_tokens") || null,
  }));
  const [all, unit, format] = priced.some((point) => point.spent != null)
    ? [priced, "cost", money]
    : [metered, "tokens", compact];
  const known = all.filter((point) => point.spent != null);
  const lacking = all.filter((point) => point.spent == null).map((point) => point.model);
  return (
    known.length > 0 &&
    h(
      "figure",
      h("h3", `Score against ${unit}`),
      costChart(known, name, unit, format),
      lacking.length > 0 && quiet(`No figure for the ${unit} of ${lacking.join(", ")}.`),
    )
  );
}

function outcomesTable(entries, name) {
  const metric = (entry) => metricOf(entry, name) ?? entry.metrics[0];
  const count = (title, key) => ({ title, key, cell: (entry) => formatCount(key(entry)) });
  const outcomes = Object.keys(OUTCOMES).filter((outcome) =>
    entries.some((entry) => metric(entry).outcomes?.[outcome]),
  );
  // Plain counts have columns of their own.
  const notes = (entry) =>
    entry.error ||
    metric(entry)
      .note.split(", ")
      .filter((note) => !/^\d+ \w+$/.test(note))
      .join(", ");
  const value = (entry) => metricOf(entry, name)?.value;
  return table(
    [
      { title: "Model", cell: (entry) => modelName(entry.model), key: (entry) => entry.model, best: -1 },
      { title: name, cell: (entry) => h("b", number(value(entry))), key: value, best: direction(name) },
      { title: "95% interval", cell: (entry) => interval(metricOf(entry, name) ?? {}) },
      count("Questions", (entry) => metric(entry).n ?? 0),
      ...outcomes.map((outcome) => count(OUTCOMES[outcome], (entry) => metric(entry).outcomes?.[outcome] ?? 0)),
      ...spendingColumns(entries, (entry) => [entry]),
      ...(entries.some(notes) ? [{ title: "Notes", cell: (entry) => h("span.prose", notes(entry)) }] : []),
    ],
    entries,
    { sortedBy: 1 },
  );
}

function subsetsTable(entries, name) {
  const label = (metric) => (metric.kind === "subset" ? metric.subset || "(none)" : `(${metric.kind} average)`);
  const found = entries.map(
    (entry) => new Map(entry.subsets.filter((m) => m.metric === name).map((m) => [label(m), m])),
  );
  const rows = distinct(found.flatMap((subsets) => [...subsets.keys()]));
  const size = (row) => Math.max(...found.map((subsets) => subsets.get(row)?.n ?? 0));
  const columns = found.map((subsets, i) => ({
    title: modelName(entries[i].model),
    best: direction(name),
    key: (row) => subsets.get(row)?.value,
    cell: (row) => [number(subsets.get(row)?.value), h("small", interval(subsets.get(row) ?? {}))],
  }));
  const names = [
    { title: "Subset", cell: (row) => row, key: (row) => row, best: -1 },
    { title: "Questions", cell: (row) => formatCount(size(row)), key: size },
  ];
  return rows.length > 0 && [h("h3", "Subsets"), h("div.tall", table([...names, ...columns], rows))];
}

/** Each class's row of the confusion matrix, with its precision and recall. */
function classesTable({ model, classes: { labels, confusion, metrics } }) {
  const rows = [...labels.keys()];
  const share = (title, offset) => {
    const metric = (row) => metrics[2 * row + offset];
    const cell = (row) => [number(metric(row).n ? metric(row).value : null), h("small", interval(metric(row)))];
    return { title, cell, key: (row) => metric(row).value };
  };
  const answers = [...labels, "(no answer)"].map((title, column) => ({
    title,
    cell: (row) => h(row === column ? "b" : "span", confusion[row][column] ? formatCount(confusion[row][column]) : "·"),
  }));
  const targets = { title: "Target", cell: (row) => labels[row], key: (row) => labels[row], best: -1 };
  const draw = () => table([targets, share("Precision", 0), share("Recall", 1), ...answers], rows);
  // A large matrix has many cells, so it is drawn when it is opened.
  const body = h("div.tall");
  const options = { open: labels.length <= 12, ontoggle: () => fill(body, draw()) };
  return h("details", options, h("summary", "Confusion matrix of ", modelName(model)), body);
}

function overview() {
  const detail = h("section.card");
  function show(dataset, name = metricsOf(dataset)[0]) {
    const entries = byDataset.get(dataset);
    const points = entries
      .map((entry) => ({ entry, model: entry.model, metric: metricOf(entry, name) }))
      .filter((point) => point.metric?.value != null)
      .sort((a, b) => (b.metric.value - a.metric.value) * direction(name));
    const steps = points.filter((point) => point.entry.series);
    redraw(
      detail,
      h(
        "div.controls",
        h("h2", "In detail"),
        menu("Dataset", datasets, dataset, show),
        menu("Metric", metricsOf(dataset), name, (chosen) => show(dataset, chosen)),
      ),
      steps.length > 0 && h("figure", h("h3", "Score against step, with 95% intervals"), stepChart(steps, name)),
      points.length > 0 &&
        h(
          "div.figures",
          h("figure", h("h3", "Scores and 95% intervals"), scoreChart(points, name)),
          costFigure(points, name),
        ),
      outcomesTable(entries, name),
      subsetsTable(
        points.map((point) => point.entry),
        name,
      ),
      entries.filter((entry) => entry.classes).map(classesTable),
    );
  }
  show(datasets[0]);
  return [incomplete(), leaderboard(), detail, card("Timeline", timeline())];
}
