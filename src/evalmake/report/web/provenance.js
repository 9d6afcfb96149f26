// What produced each number.

const blank = (value) =>
  value == null ||
  value === "" ||
  value === false ||
  (typeof value === "object" && !Object.values(value).some((v) => !blank(v)));

/** Any settings, as nested lists of names and values. */
function settings(value) {
  if (Array.isArray(value))
    return value.every((each) => typeof each !== "object") ? value.join(", ") : value.map(settings);
  if (typeof value !== "object" || value === null) return String(value);
  const given = Object.entries(value).filter(([, each]) => !blank(each));
  return h(
    "dl",
    given.map(([name, each]) => [h("dt", name), h("dd", { dir: "auto" }, settings(each))]),
  );
}

/** The identity of a model on a server holds a hash in place of the URL's path, which may be secret. */
function identity({ path, ...others } = {}) {
  return others.server ? { ...others, "path hash": path } : { ...others, path };
}

function modelProvenance(entry) {
  const { model, system, judges } = entry.provenance;
  const use = ({ meter, cost }) => ({
    replies: meter.replies && formatCount(meter.replies),
    "made with": meter.settings,
    ...Object.fromEntries(
      Object.entries(meter.usage ?? {}).map(([name, count]) => [
        name === "seconds" ? "seconds, summed" : name.replaceAll("_", " "),
        formatCount(count),
      ]),
    ),
    cost: cost == null ? null : money(cost),
  });
  const judging = judgeSpending([entry]).map((spent) => ({
    name: spent.judge,
    ...identity(judges?.[spent.judge]),
    ...use(spent),
  }));
  const scored = entry.scoring && formatDate(entry.scoring[1]);
  return h(
    "article.answer",
    h("div.line", modelName(entry.model)),
    settings({
      incomplete: entry.error,
      "stopped after": stoppedEarly(entry) && plural(entry.stopping.questions, "question"),
      ...identity(model),
      "system prompt": system,
      prompt: entry.variant && entry.provenance.task?.prompt,
      ...use(ownSpending(entry)),
      "judged by": judging,
      scored,
    }),
  );
}

/** Each variant shows its own prompt, beside its model. */
const sharedTask = ({ task }, entries) =>
  entries.every((entry) => entry.variant) ? { ...task, prompt: null, models: null } : task;

function questionsAsked({ questions, of }, entries) {
  const counts = entries.filter((entry) => !entry.error).map((entry) => entry.stopping?.questions ?? questions);
  const ends = counts.length ? distinct([Math.min(...counts), Math.max(...counts)]) : [questions];
  return `${ends.map((count) => formatCount(count)).join(" to ")} of ${formatCount(of)}`;
}

/** `made` is the provenance that the dataset's entries share. */
function dataAndTask(made, entries) {
  const data = settings({
    source: made.source,
    method: entries[0].method,
    questions: questionsAsked(made, entries),
    "data hash": made.data_hash,
    evalmake: made.evalmake,
    "code hash": made.code_hash,
    run: report.run,
    scorers: made.scorers,
  });
  return h(
    "div.answers",
    h("article.answer", h("h3", "Data and code"), data),
    h("article.answer", h("h3", "Task, where it is not the default"), settings(sharedTask(made, entries))),
  );
}

function provenanceCards(state, choose) {
  const dataset = oneOf(datasets, state.dataset);
  const entries = byDataset.get(dataset);
  const made = entries.find((entry) => entry.provenance.task)?.provenance;
  const datasetMenu = menu("Dataset", datasets, dataset, (chosen) => choose({ dataset: chosen }));
  return [
    h(
      "section.card",
      h("div.controls", h("h2", "Data and scoring"), datasetMenu),
      entries[0].private &&
        h("p.notice", "This dataset is private. Its templates and other texts are left out, as they may quote an item."),
      made ? dataAndTask(made, entries) : quiet("No model has finished this dataset."),
    ),
    card("Models", h("div.answers", entries.map(modelProvenance))),
  ];
}

const provenance = () => drawnFromAddress(h("div"), provenanceCards);
