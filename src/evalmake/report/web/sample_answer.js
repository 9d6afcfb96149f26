// One model's side of an open question: what it replied, and why that got its score.

const LOG_ZERO = -1e30;
const MAX_OPEN_VERDICTS = 2;

/** The class and the sign of a score's tag. */
function scoreSign(excerpt, metric, value) {
  const verdict = excerpt.graded && metric === excerpt.metrics[0][0] && { 0: ["bad", "✗"], 1: ["good", "✓"] }[value];
  return verdict || ["", value == null ? "–" : String(+value.toPrecision(3))];
}

const choiceLetter = (index) =>
  (index >= 26 ? choiceLetter(Math.floor(index / 26) - 1) : "") + String.fromCharCode(65 + (index % 26));

function choicesView({ choices, target }) {
  const likeliest = Math.max(...choices.map(([, value]) => value));
  function line([text, value], place) {
    const kinds = [value === likeliest && "best", target.includes(choiceLetter(place)) && "target"].filter(Boolean);
    const shown = value <= LOG_ZERO ? "−∞" : number(value);
    return h(["li", ...kinds].join("."), h("div", h("span", { dir: "auto" }, text), h("small", shown)));
  }
  return h("div.passage", h("h4", "Log-likelihoods"), h("ol.choices", choices.map(line)));
}

function callsView({ calls, expected_calls, transcript }) {
  const made = calls || (expected_calls && !transcript && "no call");
  return (made || expected_calls) && h("div.calls", passage("Tool calls", made), passage("Expected", expected_calls));
}

/** Of many verdicts, each is folded to its title and its last line, which is where a judge gives it. */
function reasonsView(reasons) {
  const isVerdict = (title) => title.includes("Verdict by "); // As shown_reasons.py words it.
  const areMany = reasons.filter(([title]) => isVerdict(title)).length > MAX_OPEN_VERDICTS;
  return reasons.map(([title, text]) => {
    if (!areMany || !isVerdict(title)) return passage(title, text, "reason");
    const view = h("details.reason", h("summary", title), textBox(text));
    view.firstChild.dataset.lastLine = text.trim().split("\n").at(-1).slice(-80);
    return view;
  });
}

/** A pairwise verdict is about two models. If both are shown, it stands under the one that was A. */
function ownReasons(sample, answers) {
  const rivalHas = (rival, text) =>
    answers
      .find((answer) => answer.model === rival)
      ?.samples.some((each) => each.reasons?.some(([, other, sharedWith]) => !sharedWith && other === text));
  return (sample.reasons ?? []).filter(([, text, sharedWith]) => !sharedWith || !rivalHas(sharedWith, text));
}

function scoresLine({ scores }, model) {
  const shown = Object.entries(scores).filter(([name]) => winRateAgainst(name)?.rival !== model);
  return h("small", shown.map(([name, value]) => `${name} ${value == null ? "–" : +value.toPrecision(4)}`).join(" · "));
}

function sampleMenu(excerpt, answer, place, choose) {
  const isRotated = answer.samples.some((sample) => sample.rotation);
  const options = answer.samples.map((sample, i) => {
    const name = `Repeat ${(sample.repeat ?? 0) + 1}` + (isRotated ? `, order ${(sample.rotation ?? 0) + 1}` : "");
    const [, sign] = scoreSign(excerpt, answer.metrics[0], scoreOfSample(answer, sample));
    return [String(i), [`${name}: ${sign}`, OUTCOMES[sample.outcome]].filter(Boolean).join(", ")];
  });
  return menu("Sample", options, String(place), (chosen) => choose(Number(chosen)));
}

/** `shared` has the messages and the target that stand above all sides, and the `answers` of those sides. */
function sampleView(question, sample, shared) {
  const isEmpty = sample.reply?.join("") === "";
  const hasActed = sample.calls || sample.transcript?.at(-1)[2]?.length;
  const reasons = ownReasons(sample, shared.answers);
  const ownMessages = messagesBeyond(shared.messages, sample.prompt);
  const target = targetText(sample);
  return [
    ownMessages.length > 0 && promptView(question, ownMessages, "Its own prompt"),
    target !== shared.target && passage("Its own target", target, "short"),
    sample.transcript && transcriptView(question.excerpt, sample),
    sample.reasoning && folded("Reasoning", textBox(sample.reasoning)),
    sample.reply && !isEmpty && replyView(sample),
    isEmpty && !hasActed && !sample.outcome && quiet("The reply is empty."),
    callsView(sample),
    sample.choices && choicesView(sample),
    passage("Final state", sample.state),
    sample.metadata && folded("Metadata", sample.metadata.map(([name, text]) => passage(name, text || " "))),
    passage(sample.inferred ? "Extracted answer (inferred, not stated)" : "Extracted answer", sample.answer, "short"),
    reasonsView(reasons),
    sample.episode && h("small", sample.episode),
  ];
}

/** It starts with the sample at `place`, and calls `onchoose` with the place of another that the user chooses. */
function answerView(question, answer, shared, { metric, place, onchoose }) {
  const { excerpt } = question;
  const view = h("article.answer");
  if (!answer.samples.length) return fill(view, h("div.line", modelName(answer.model), h("span.tag", "not asked")));
  const [kind, sign] = scoreSign(excerpt, metric, valueOf(answer, metric));
  function choose(chosen) {
    show(chosen);
    onchoose(chosen);
  }
  function show(shown) {
    const sample = answer.samples[shown];
    const outcome = sample.outcome && h("span.tag.warn", OUTCOMES[sample.outcome]);
    redraw(
      view,
      h("div.line", modelName(answer.model), outcome, h(`span.tag.${kind}`, sign)),
      answer.samples.length > 1 && sampleMenu(excerpt, answer, shown, choose),
      sampleView(question, sample, shared),
      scoresLine(sample, answer.model),
    );
  }
  show(place);
  return view;
}
