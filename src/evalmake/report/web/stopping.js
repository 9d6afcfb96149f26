// Where each model stopped on a dataset with `until`, and why.

/** Whether the model was scored on only some of the questions, because the answer was known. */
const stoppedEarly = (entry) => entry?.stopping != null && entry.stopping.questions < entry.stopping.of;

/**
 * How many models this one was shown to be worse than. This ranks before its score does, since a model that was
 * dropped after a few questions may show a higher score than the winner.
 */
const timesBeaten = (entry) => entry?.times_beaten ?? 0;

function whyStopped({ goal, settled, worse_than, equivalent_to, margin, width }) {
  if (goal === "baseline" && settled)
    return `${worse_than.length ? "dropped" : "has not dropped"} from the baseline by more than ${margin}`;
  const findings = [];
  if (worse_than.length) findings.push(`worse than ${worse_than.join(", ")}`);
  if (equivalent_to.length) findings.push(`within ${margin} of ${equivalent_to.join(", ")}`);
  if (!settled) findings.push("not settled when the questions ran out");
  else if (goal === "width") findings.push(`its interval is at most ${width} wide`);
  else if (!findings.length) findings.push("the best");
  return findings.join("; ");
}

function stoppingTable(dataset) {
  const entries = byDataset.get(dataset).filter((entry) => entry.stopping);
  const scored = (entry) => entry.stopping.questions;
  function progress(entry) {
    const { questions, of } = entry.stopping;
    const bar = h("div.progress", { ...modelMark(entry.model), "--share": `${(100 * questions) / of}%` });
    return [`${formatCount(questions)} of ${formatCount(of)}`, bar];
  }
  const fields = (entry) => ({ "": scored(entry), of: entry.stopping.of });
  const columns = [
    modelColumn((entry) => entry.model),
    { title: "Questions", key: scored, tier: timesBeaten, cell: progress, fields },
    { title: "Finding", cell: (entry) => h("span.prose", whyStopped(entry.stopping)) },
    countColumn("Replies asked for", (entry) => entry.stopping.requests),
  ];
  const options = { heading: dataset, title: `Where each model stopped on ${dataset}`, sortedBy: 1 };
  return entries.length ? table(columns, entries, options) : h("h3", dataset);
}

function stoppingCard() {
  const decision = ({ dataset, text, savings }) => [stoppingTable(dataset), h("p.decision", `${text} ${savings}`)];
  if (!report.decisions.length) return null;
  return h("section.card.stopping", h("h2", "Where it stopped"), report.decisions.map(decision));
}
