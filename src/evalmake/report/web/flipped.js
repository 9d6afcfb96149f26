// The questions on which one of two models did better than the other, in the Compare view.

/** The questions on which A did better and those on which B did, each with the largest difference first. */
function betterFor(questions, comparison) {
  const { metric, model_a, model_b } = comparison;
  function gain(question) {
    const [a, b] = answersOf(question, [model_a, model_b]).map((answer) => valueOf(answer, metric));
    return a == null || b == null ? 0 : (b - a) * directionOf([comparison]);
  }
  const side = (sign) => questions.filter((each) => sign * gain(each) > 0).sort((p, q) => sign * (gain(q) - gain(p)));
  return { a: side(-1), b: side(1) };
}

const answersOf = (question, names) => names.map((model) => question.answers.find((answer) => answer.model === model));

/**
 * The place of the sample that each of two answers opens on: the worse model's worst, and the better model's best with
 * the same order of choices.
 */
function samplesToOpen(answers, comparison) {
  const { metric } = comparison;
  const sign = directionOf([comparison]);
  const [worse, better] = answers.toSorted((p, q) => sign * (valueOf(p, metric) - valueOf(q, metric)));
  const merit = (answer, sample) => sign * (sample.scores[metric] ?? scoreOfSample(answer, sample) ?? NaN);
  const worstFirst = (answer, samples) =>
    samples.filter((each) => !isNaN(merit(answer, each))).sort((p, q) => merit(answer, p) - merit(answer, q));
  const [worst] = worstFirst(worse, worse.samples);
  const alike = better.samples.filter((each) => each.rotation === worst?.rotation);
  const best = worstFirst(better, alike.reverse()).at(-1);
  return (answer) => Math.max(0, answer.samples.indexOf(answer === worse ? worst : best));
}

/** The first question is open, unless the address names another or says that it was closed. */
function flippedList(questions, comparison, state) {
  const { metric, model_a, model_b } = comparison;
  const addressed = questions.findIndex((question) => question.id === state.open);
  const opened = state.closed ? null : questions[Math.max(addressed, 0)];
  function draw(question) {
    function recordToggle(isOpen) {
      if (isOpen) writeAddress({ open: question.id, closed: "" });
      else if ((readAddress().open ?? opened?.id) === question.id) writeAddress({ open: "", closed: "yes" });
    }
    const open = question === opened;
    const answers = answersOf(question, [model_a, model_b]);
    const element = questionView(question, answers, { metric, open, startWith: samplesToOpen(answers, comparison) });
    element.querySelector("summary").addEventListener("click", () => recordToggle(!element.open));
    if (open && addressed >= 0) requestAnimationFrame(() => element.scrollIntoView());
    return element;
  }
  return paged(questions, 20, draw, addressed);
}

/** `comparison` is of the whole dataset, and `bySubset` has the tests of its subsets. */
function flippedQuestions(comparison, bySubset, excerpt) {
  const { dataset, metric, model_a, model_b } = comparison;
  const all = excerpt?.questions ?? [];
  const subsets = distinct([...bySubset, ...all].map((each) => subsetName(each.subset))).sort();
  return drawnFromAddress(h("section.card.flipped"), (state, change) => {
    const choose = (changes) => change({ open: "", closed: "", ...changes });
    const subset = oneOf(subsets, state.subset, "");
    const isChosen = (each) => subsetName(each.subset) === subset;
    const found = betterFor(subset ? all.filter(isChosen) : all, comparison);
    // A test counts every question, and the page may hold fewer. Only the primary metric is tested by subset.
    const test = subset ? bySubset.find((c) => isChosen(c) && c.metric === metric) : comparison;
    const counts = { a: test?.only_a ?? found.a.length, b: test?.only_b ?? found.b.length };
    const better = oneOf(["a", "b"], state.better, counts.b ? "b" : "a");
    const wording = (test ?? comparison).test === "mcnemar" ? "Right only for" : "Better for";
    function tab(side, model) {
      const label = `${wording} ${model}: `;
      const count = formatCount(counts[side]);
      const onclick = () => choose({ better: side });
      return h("button", { ariaLabel: label + count, ariaPressed: side === better, onclick }, label, h("b", count));
    }
    const mayLack = !test || found[better].length < counts[better];
    const gap = mayLack && leftOut(dataset, excerpt);
    const chooseSubset = (chosen) => choose({ subset: chosen, better: "" });
    return [
      h(
        "div.controls",
        h("h2", `Where they differ on ${dataset} `, h("span.quiet", metric)),
        subsets.length > 1 && menu("Subset", [["", "All"], ...subsets], subset, chooseSubset),
        h("div.switch", tab("a", model_a), tab("b", model_b)),
      ),
      gap && h("p.notice", gap),
      flippedList(found[better], comparison, state),
    ];
  });
}
