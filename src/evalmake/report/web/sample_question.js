// A question's row in a list. It opens to what the models share, and below that to each model's own side.

const messageKey = (message) => JSON.stringify(message);

/** Expected calls are shown beside each model's calls, and not as a target. */
const targetText = (sample) => (sample.expected_calls ? "" : sample.target.join("\n"));

/** The messages of a prompt that are not among the shared ones. If it lacks one of those, all its messages. */
function messagesBeyond(shared, prompt) {
  const sharedKeys = new Set(shared.map(messageKey));
  const keys = new Set(prompt.map(messageKey));
  if ([...sharedKeys].some((key) => !keys.has(key))) return prompt;
  return prompt.filter((message) => !sharedKeys.has(messageKey(message)));
}

/** The messages and the target that all these samples have. */
function sharedBy(samples) {
  const [first] = samples;
  const prompts = samples.map((sample) => new Set(sample.prompt.map(messageKey)));
  return {
    messages: first.prompt.filter((message) => prompts.every((keys) => keys.has(messageKey(message)))),
    target: samples.every((sample) => targetText(sample) === targetText(first)) ? targetText(first) : "",
  };
}

function questionBody(question, answers, { metric, matches, startWith, onchoose }) {
  const inOrder = [...answers.filter(matches), ...answers.filter((answer) => !matches(answer))];
  const places = inOrder.map(startWith);
  const shown = inOrder.map((answer, i) => answer.samples[places[i]]).filter(Boolean);
  const shared = { ...sharedBy(shown), answers };
  const sides = inOrder.map((answer, i) =>
    answerView(question, answer, shared, { metric, place: places[i], onchoose: (place) => onchoose(answer, place) }),
  );
  const body = h(
    "div.body",
    shared.messages.length > 0 && promptView(question, shared.messages, "Prompt"),
    passage(shown[0].target.length > 1 ? "Targets" : "Target", shared.target, "short"),
    h("div.answers", sides),
  );
  onPrint(body, () => {
    const closed = [...body.querySelectorAll("details:not([open])")];
    closed.forEach((each) => (each.open = true));
    return () => closed.forEach((each) => (each.open = false));
  });
  return body;
}

function scoreChip(excerpt, answer, metric) {
  const [kind, sign] = scoreSign(excerpt, metric, valueOf(answer, metric));
  const title = answer.samples.length ? answer.model : `${answer.model}: not asked`;
  return h(`span.tag.chip.${kind}`, { ...modelMark(answer.model), title }, sign);
}

/**
 * The sides of the answers that `matches` accepts come first. `startWith(answer)` is the place of the sample that a
 * side shows at first, and `onchoose(answer, place)` hears of another choice.
 */
function questionView(question, answers, options) {
  const { excerpt } = question;
  const defaults = { metric: excerpt.metrics[0][0], matches: () => true, onchoose: () => {} };
  const settled = { ...defaults, ...options };
  const name = h("small", [excerpt.dataset, question.subset, question.id].filter(Boolean).join(" · "));
  const summary = h(
    "summary",
    { onclick },
    h("span.asked", name, h("span", { dir: "auto" }, question.preview)),
    h("span.chips", answers.map((answer) => scoreChip(excerpt, answer, settled.metric))),
  );
  const view = h("details.question", { open: Boolean(options.open) }, summary);
  function drawBody() {
    if (view.children.length === 1) view.append(questionBody(question, answers, settled));
  }
  function onclick() {
    drawBody();
    if (!view.open) revealAnswer(view);
  }
  if (options.open) drawBody();
  return view;
}

/** Scrolls the page just far enough to show the first side's marked answer. The boxes scroll one frame before. */
function revealAnswer(view) {
  const reveal = () => view.querySelector(".answer:first-child mark")?.scrollIntoView({ block: "nearest" });
  requestAnimationFrame(() => requestAnimationFrame(reveal));
}
