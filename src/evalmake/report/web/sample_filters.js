// Which questions and samples the filters of the Samples view let through.

/** As for `evalmake show --wrong`. A sample without a score is not wrong. */
const isWrong = (sample, answer) => (sample.scores[answer.wrongBy] ?? 1) < 1;

/** The choices under "Show". Each may have a test of a `question`, of one model's `answer`, and of one `sample`. */
const SAMPLE_FILTERS = new Map([
  ["", { label: "All" }],
  [
    "wrong",
    {
      label: "Wrong",
      answer: (answer) => answer.samples.some((sample) => isWrong(sample, answer)),
      sample: isWrong,
    },
  ],
  [
    "disagree",
    {
      label: "Models disagree",
      question: ({ answers }) => distinct(answers.map(({ values }) => values[0]).filter((v) => v != null)).length > 1,
    },
  ],
  ...Object.entries(OUTCOMES)
    .filter(([outcome]) => outcome !== "ok")
    .map(([outcome, text]) => {
      const sample = (each) => each.outcome === outcome;
      const label = text[0].toUpperCase() + text.slice(1);
      return [outcome, { label, sample, answer: (answer) => answer.samples.some(sample) }];
    }),
]);

/** Tests of whether a text, and whether a sample of this excerpt, holds the words. */
function searchFor(words, excerpt) {
  const pattern = new RegExp(words.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
  const inText = (text) => Boolean(text) && pattern.test(text);
  const inShared = excerpt.texts.map(inText);
  const inMessage = ([, text, calls = []]) => inShared[text] || calls.flat().some((index) => inShared[index]);
  const inSample = (sample) =>
    [...sample.prompt, ...(sample.transcript ?? [])].some(inMessage) ||
    [
      sample.reply?.join(""),
      sample.reasoning,
      sample.answer,
      sample.calls,
      sample.state,
      ...sample.target,
      ...(sample.reasons ?? []).map(([, text]) => text),
      ...(sample.metadata ?? []).flat(),
      ...(sample.choices ?? []).map(([text]) => text),
    ].some(inText);
  return { inText, inSample };
}

/**
 * The excerpt's questions that pass the filters. Each comes with the answers to show, those that match first, and
 * with a function that gives the place of an answer's matching sample.
 */
function filteredQuestions(excerpt, { search, subset, model, show }) {
  const filter = SAMPLE_FILTERS.get(show);
  const { inText, inSample } = search ? searchFor(search, excerpt) : {};
  const passes = (answer) => answer.samples.length > 0 && (filter.answer?.(answer) ?? true);
  const isFound = (answer) => !search || answer.samples.some(inSample);
  function startWith(answer) {
    const fits = answer.samples.map((sample) => {
      const fitsFilter = filter.sample?.(sample, answer);
      return (fitsFilter ? 2 : 0) + (inSample?.(sample) ? 1 : 0);
    });
    return fits.indexOf(Math.max(...fits));
  }
  const matches = (answer) => passes(answer) && isFound(answer);
  return excerpt.questions.flatMap((question) => {
    if (subset && subsetName(question.subset) !== subset) return [];
    if (filter.question && !filter.question(question)) return [];
    const answers = model ? question.answers.filter((answer) => answer.model === model) : question.answers;
    if (!answers.some(passes)) return [];
    if (search && !inText(question.id) && !inText(question.subset) && !answers.some(isFound)) return [];
    return [{ question, answers, matches, startWith }];
  });
}
