// The questions that the page holds. report/excerpt.py and report/shown_sample.py describe their fields.

let unpacked;
/** Each dataset's excerpt by name. They are unpacked only when a view needs them. */
const excerpts = () =>
  (unpacked ??= unpack("excerpts-data").then((all) => new Map(all.map((e) => [e.dataset, indexExcerpt(e)]))));

function indexExcerpt(excerpt) {
  const questions = excerpt.questions.map(([id, subset, answers], place) => ({
    excerpt,
    id,
    subset,
    preview: excerpt.previews[place],
    answers: answers.map(([values, samples], i) => ({
      model: excerpt.models[i],
      metrics: excerpt.metrics[i],
      wrongBy: excerpt.wrong_by[i],
      values,
      samples,
    })),
  }));
  // Only on a scale of 0 to 1 does a score say that an answer is right or wrong.
  const bounded = (value) => value == null || (value >= 0 && value <= 1);
  const entries = byDataset.get(excerpt.dataset);
  const graded =
    direction(entries, excerpt.metrics[0][0]) > 0 && questions.every((q) => q.answers.every((a) => bounded(a.values[0])));
  return Object.assign(excerpt, { questions, graded });
}

const valueOf = (answer, metric) => answer.values[answer.metrics.indexOf(metric)];

/** One sample's score on the primary metric. A metric such as pass@4 is of all repeats, and comes from accuracy. */
function scoreOfSample(answer, { scores }) {
  const name = [answer.metrics[0], answer.wrongBy].find((each) => each in scores);
  return name ? scores[name] : Object.values(scores)[0];
}

/** What the page lacks of a dataset, in words. */
function leftOut(dataset, excerpt) {
  if (byDataset.get(dataset)[0].private)
    return `${dataset} is private, so none of its items are in this page. To include them, give it “private: false”.`;
  if (!excerpt) return `${dataset} is incomplete, so it has no samples here.`;
  const absent = byDataset
    .get(dataset)
    .filter((entry) => entry.error)
    .map((entry) => entry.model);
  return [
    excerpt.questions.length < excerpt.total &&
      `${dataset}: this page holds ${formatCount(excerpt.questions.length)} of ${plural(excerpt.total, "question")}, ` +
        `favouring disagreements and faults. Scores and tests count them all.`,
    excerpt.samples_per_question > report.max_samples_per_question &&
      `${dataset}: this page holds ${report.max_samples_per_question} ` +
        `of a question's ${excerpt.samples_per_question} samples.`,
    absent.length > 0 && `${dataset} is incomplete for ${absent.join(", ")}, whose samples are not here.`,
  ]
    .filter(Boolean)
    .join(" ");
}
