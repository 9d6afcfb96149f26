// The Overview: what is incomplete, the leaderboard, where models stopped, one dataset in detail, and the timeline.

const byGroup = Map.groupBy(report.groups, (group) => group.name);

/** A metric's name as a column's note, with how it is averaged and an arrow if lower is better. */
function metricNote(name, metrics) {
  const average = metrics.some((metric) => metric?.kind === "macro") ? ", macro" : "";
  return name + average + (directionOf(metrics) < 0 ? " ↓" : "");
}

function groupColumn(group) {
  const rows = byGroup.get(group);
  const name = (rows.find((row) => row.metric.value != null) ?? rows[0]).metric.metric;
  const rowOf = (model) =>
    rows.find((row) => row.model === model && (row.metric.metric === name || row.metric.value == null));
  const find = (model) => rowOf(model)?.metric;
  const metrics = models.map(find);
  const comparisons = report.group_comparisons.filter((each) => each.dataset === group);
  return {
    ...estimateColumn(group, find, directionOf(metrics)),
    key: (model) => rowOf(model)?.ranking_value ?? find(model)?.value,
    note: `group, ${metricNote(name, metrics)}`,
    cell: scoreCell(name, find, (model) => find(model)?.note, comparisons),
  };
}

function datasetColumn(dataset) {
  const [name] = metricsOf(dataset);
  const find = (model) => metricOf(entryOf(model, dataset), name);
  const { questions, of } = byDataset.get(dataset).find((entry) => !entry.error && !entry.stopping)?.provenance ?? {};
  const part = questions < of ? `, ${formatCount(questions)} of ${formatCount(of)}` : "";
  return {
    ...estimateColumn(dataset, find, directionOf(models.map(find))),
    note: metricNote(name, models.map(find)) + part,
    cell: datasetScoreCell(dataset, name),
    tier: (model) => timesBeaten(entryOf(model, dataset)),
  };
}

function leaderboard() {
  const groups = [...byGroup.keys()];
  const byModel = Map.groupBy(report.entries, (entry) => entry.model);
  const columns = [
    modelColumn(),
    ...groups.map(groupColumn),
    ...datasets.map(datasetColumn),
    ...spendingColumns(models, (model) => byModel.get(model), datasets.length),
  ];
  const members = (group) => Object.keys(byGroup.get(group)[0].datasets).join(", ");
  return h(
    "section.card.leaderboard",
    h("h2", "Leaderboard"),
    table(columns, models, { title: "Leaderboard", id: "leaderboard", sortedBy: 1, ranked: true }),
    quiet(
      "Each score has its 95% interval. ",
      models.length > 1 && BOLD_MEANS,
      groups.map((group) => ` The group ${group} is the mean of ${members(group)}.`),
      report.groups.some((group) => group.ranking_value != null) &&
        " In a group's ranking, a dropped model's score counts as no better than those of the models that beat it.",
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

function overview() {
  const detail = drawnFromAddress(h("section.card.detail"), datasetDetail);
  return [incomplete(), leaderboard(), stoppingCard(), detail, card("Timeline", timeline())];
}
