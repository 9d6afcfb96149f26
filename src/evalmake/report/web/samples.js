// Questions with each model's reply, and the browser that searches them.

let unpacked;
/** Each dataset's excerpt by name. They are unpacked only when a view needs them. */
const excerpts = () =>
  (unpacked ??= unpack("excerpts-data").then((all) => new Map(all.map((e) => [e.dataset, indexExcerpt(e)]))));

function indexExcerpt(excerpt) {
  const questions = excerpt.questions.map(([id, subset, answers], place) => ({
    excerpt,
    place,
    id,
    subset,
    answers: answers.map(([values, samples], i) => ({
      model: excerpt.models[i],
      metrics: excerpt.metrics[i],
      values,
      samples,
    })),
  }));
  // Only on a scale of 0 to 1 does a score say that an answer is right or wrong.
  const bounded = (value) => value == null || (value >= 0 && value <= 1);
  const graded =
    direction(excerpt.metrics[0][0]) > 0 && questions.every((q) => q.answers.every((a) => bounded(a.values[0])));
  return Object.assign(excerpt, { questions, graded });
}

const valueOf = (answer, metric) => answer.values[answer.metrics.indexOf(metric)];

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
      `${dataset}: this page holds the first ${report.max_samples_per_question} ` +
        `of a question's ${excerpt.samples_per_question} samples.`,
    absent.length > 0 && `${dataset} is incomplete for ${absent.join(", ")}, whose samples are not here.`,
  ]
    .filter(Boolean)
    .join(" ");
}

function mark(excerpt, metric, value) {
  const verdict = excerpt.graded && metric === excerpt.metrics[0][0] && { 0: ["bad", "✗"], 1: ["good", "✓"] }[value];
  return verdict || ["", value == null ? "–" : String(+value.toPrecision(3))];
}

const passage = (label, text, kind = "") =>
  text && h(`div.passage.${kind}`, h("h4", label), h("pre", { dir: "auto" }, text));
const folded = (label, ...body) => h("details", h("summary", label), body);

function promptView(excerpt, { prompt }) {
  const messages = prompt.map(([role, text]) =>
    passage(prompt.length > 1 ? role : "Prompt", excerpt.texts[text] || " "),
  );
  return [
    messages.length > 3 &&
      folded(plural(messages.length - 1, "earlier message"), messages.splice(0, messages.length - 1)),
    messages,
  ];
}

function choicesView(choices) {
  const likeliest = Math.max(...choices.map(([, value]) => value));
  const line = ([text, value]) =>
    h(`li.${value === likeliest ? "best" : ""}`, h("span", { dir: "auto" }, text), h("small", number(value)));
  return h("div.passage", h("h4", "Log-likelihoods"), h("ol.choices", choices.map(line)));
}

/** One model's side. Its prompt and target are shown only where they are not those of `shared`. */
function answerView(excerpt, answer, shared, metric) {
  const view = h("article.answer");
  const [kind, sign] = mark(excerpt, metric, valueOf(answer, metric));
  const rotated = answer.samples.some((each) => each.rotation);
  const wording = (each) =>
    [`Repeat ${(each.repeat ?? 0) + 1}`, rotated && `order ${(each.rotation ?? 0) + 1}`].filter(Boolean).join(", ");
  const options = answer.samples.map((each, i) => [
    String(i),
    `${wording(each)}: ${mark(excerpt, answer.metrics[0], each.scores[answer.metrics[0]])[1]}`,
  ]);
  function show(place) {
    const sample = answer.samples[place];
    const differs = (field) => JSON.stringify(sample[field]) !== JSON.stringify(shared[field]);
    redraw(
      view,
      h(
        "div.line",
        modelName(answer.model),
        sample.outcome && h("span.tag.warn", OUTCOMES[sample.outcome]),
        h(`span.tag.${kind}`, sign),
      ),
      options.length > 1 && menu("Sample", options, place, show),
      differs("prompt") && folded("Its own prompt", promptView(excerpt, sample)),
      differs("target") && passage("Its own target", sample.target.join("\n")),
      sample.transcript &&
        folded(
          `Transcript: ${plural(sample.transcript.length, "message")}`,
          sample.transcript.map(([role, text]) => passage(role, excerpt.texts[text] || " ")),
        ),
      sample.reasoning && folded("Reasoning", h("pre", { dir: "auto" }, sample.reasoning)),
      passage("Tool calls", sample.calls),
      sample.reply === "" ? quiet("The reply is empty.") : passage("Reply", sample.reply),
      sample.choices && choicesView(sample.choices),
      sample.metadata &&
        folded(
          "Metadata",
          sample.metadata.map(([name, text]) => passage(name, text || " ")),
        ),
      sample.answer !== sample.reply && passage("Extracted answer", sample.answer, "short"),
      passage("Reason", sample.reason),
      h(
        "small",
        Object.entries(sample.scores)
          .map(([name, value]) => `${name} ${value == null ? "–" : +value.toPrecision(4)}`)
          .join(" · "),
      ),
    );
  }
  show("0");
  return view;
}

/** The start of the prompt, without the instructions and worked examples that neighbouring prompts also begin with. */
function promptPreview({ excerpt, place }) {
  function lines(question) {
    const { prompt } = question.answers[0].samples[0];
    return prompt.flatMap(([role, text]) => (role === "user" ? excerpt.texts[text].split("\n") : []));
  }
  const own = lines(excerpt.questions[place]);
  const neighbours = [excerpt.questions[place - 1], excerpt.questions[place + 1]].filter(Boolean).map(lines);
  const start = Math.max(0, ...neighbours.map((other) => own.findIndex((line, i) => line !== other[i])));
  return own.slice(start).join(" ").slice(0, 240);
}

/** A row that opens to the prompt and the answers side by side. */
function questionView(question, answers, { metric = question.excerpt.metrics[0][0], open = false } = {}) {
  const { excerpt } = question;
  const [shared] = answers[0].samples;
  const chips = answers.map((answer) => {
    const [kind, sign] = mark(excerpt, metric, valueOf(answer, metric));
    return h(`span.tag.chip.${kind}`, { title: answer.model, "--colour": `var(${colour(answer.model)})` }, sign);
  });
  const body = h("div.body");
  const draw = () =>
    body.firstChild ||
    fill(
      body,
      promptView(excerpt, shared),
      passage(shared.target.length > 1 ? "Targets" : "Target", shared.target.join("\n"), "short"),
      h(
        "div.answers",
        answers.map((answer) => answerView(excerpt, answer, shared, metric)),
      ),
    );
  if (open) draw();
  const name = h("small", [excerpt.dataset, question.subset, question.id].filter(Boolean).join(" · "));
  return h(
    "details.question",
    { open },
    h(
      "summary",
      { onclick: draw },
      h("span.asked", name, h("span", { dir: "auto" }, promptPreview(question))),
      h("span.chips", chips),
    ),
    body,
  );
}

async function samples() {
  const all = await excerpts();
  const state = { search: "", dataset: "", model: "", show: "" };
  const had = (outcome) => (_, answers) =>
    answers.some((answer) => answer.samples.some((each) => each.outcome === outcome));
  const filters = new Map([
    ["", ["All", () => true]],
    [
      "wrong",
      ["Wrong", ({ excerpt }, answers) => excerpt.graded && answers.some(({ values }) => (values[0] ?? 1) < 1)],
    ],
    [
      "disagree",
      [
        "Models disagree",
        ({ answers }) => distinct(answers.map(({ values }) => values[0]).filter((v) => v != null)).length > 1,
      ],
    ],
    ...Object.entries(OUTCOMES)
      .slice(1)
      .map(([outcome, text]) => [outcome, [text[0].toUpperCase() + text.slice(1), had(outcome)]]),
  ]);
  const results = h("div");
  function show() {
    const pattern = new RegExp(state.search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    const holds = (text) => text && pattern.test(text);
    const chosen = (question) => question.answers.filter((answer) => !state.model || answer.model === state.model);
    const within = datasets.filter((dataset) => !state.dataset || dataset === state.dataset);
    const found = within.flatMap((dataset) => {
      const inPrompt = state.search && all.get(dataset)?.texts.map(holds);
      const matches = (t) =>
        [...t.prompt, ...(t.transcript ?? [])].some(([, text]) => inPrompt[text]) ||
        [
          t.reply,
          t.reasoning,
          t.answer,
          t.reason,
          t.calls,
          ...t.target,
          ...(t.metadata ?? []).flat(),
          ...(t.choices ?? []).map(([text]) => text),
        ].some(holds);
      return (all.get(dataset)?.questions ?? []).filter((question) => {
        const answers = chosen(question);
        return (
          answers.length &&
          filters.get(state.show)[1](question, answers) &&
          (!state.search ||
            holds(question.id) ||
            holds(question.subset) ||
            answers.some((answer) => answer.samples.some(matches)))
        );
      });
    });
    const gaps = within
      .map((dataset) => leftOut(dataset, all.get(dataset)))
      .filter(Boolean)
      .map((text) => h("p", text));
    fill(
      results,
      gaps.length > 0 &&
        h(
          "div.notice",
          gaps.length > 3 ? folded(`Samples of ${gaps.length} datasets are left out of this page`, gaps) : gaps,
        ),
      h(
        "div.line.count",
        h("p", { role: "status" }, plural(found.length, "question")),
        !state.model && models.map(modelName),
      ),
      paged(found, 50, (question) => questionView(question, chosen(question))),
    );
  }
  const set = (key) => (value) => show((state[key] = value));
  show();
  return h(
    "section.card",
    h(
      "div.controls",
      h(
        "label.grow",
        h("span", "Search"),
        h("input", {
          type: "search",
          placeholder: "Prompts, replies, reasons, ids",
          oninput: (e) => set("search")(e.target.value),
        }),
      ),
      menu("Dataset", [["", "All"], ...datasets], "", set("dataset")),
      menu("Model", [["", "All"], ...models], "", set("model")),
      menu(
        "Show",
        [...filters].map(([value, [text]]) => [value, text]),
        "",
        set("show"),
      ),
    ),
    results,
  );
}
