// Two models: their paired differences, and the questions on which they differ.

const negated = (value) => (value == null ? null : -value);
const probability = (p) => (p < 0.001 ? "< 0.001" : p.toFixed(3));

/** Each pair is stored once, in the config's order. */
function comparisonsOf(a, b) {
  const swapped = (c) => ({
    ...c,
    value_a: c.value_b,
    value_b: c.value_a,
    only_a: c.only_b,
    only_b: c.only_a,
    difference: -c.difference,
    ci_low: negated(c.ci_high),
    ci_high: negated(c.ci_low),
  });
  return report.comparisons.flatMap((c) =>
    c.model_a === a && c.model_b === b ? [c] : c.model_a === b && c.model_b === a ? [swapped(c)] : [],
  );
}

function differencesTable(found, a, b, choose) {
  const reach = (c) => Math.max(...[c.difference, c.ci_low, c.ci_high].map(Math.abs)) * 1.05 || 1;
  const scales = new Map(
    [...Map.groupBy(found, (c) => c.metric)].map(([metric, same]) => [metric, Math.max(...same.map(reach))]),
  );
  const column = (title, key, format, note) => ({ title, note, key, cell: (c) => format(key(c)) });
  const picture = (c) =>
    whisker(c.difference, c, -scales.get(c.metric), scales.get(c.metric), c.better ? "centred" : "centred.unsure");
  return table(
    [
      {
        title: "Dataset",
        key: (c) => c.dataset,
        best: -1,
        cell: (c) => [c.dataset, h("small", [c.metric, c.primary && "primary", c.note].filter(Boolean).join(", "))],
      },
      {
        title: "Finding",
        key: (c) => c.better,
        cell: (c) => (c.better ? h("b", modelName(c.better), " is better") : h("span.quiet", "no clear difference")),
      },
      column("A", (c) => c.value_a, number, a),
      column("B", (c) => c.value_b, number, b),
      {
        title: "B − A",
        note: "95% interval",
        key: (c) => c.difference,
        cell: (c) => h("div.score", h("b", signed(c.difference)), picture(c), h("small", interval(c, signed))),
      },
      {
        title: "p",
        key: (c) => c.p_value,
        best: -1,
        cell: (c) => [probability(c.p_value), h("small", c.test === "mcnemar" ? "McNemar" : c.test)],
      },
      { ...column("p", (c) => c.p_adjusted, probability, "adjusted"), best: -1 },
      {
        title: "Flipped",
        key: (c) => c.only_a + c.only_b,
        cell: (c) =>
          h("button.link", { onclick: () => choose(c) }, `${formatCount(c.only_a + c.only_b)} of ${formatCount(c.n)}`),
      },
    ],
    found,
  );
}

function differingQuestions(view, comparison, a, b, excerpt, winner = comparison.only_b ? b : a) {
  const { dataset, metric, only_a, only_b } = comparison;
  const sides = (question) => [a, b].map((model) => question.answers.find((answer) => answer.model === model));
  function gain(question) {
    const [one, other] = sides(question).map((answer) => valueOf(answer, metric));
    return one == null || other == null ? 0 : (other - one) * direction(metric) * (winner === b ? 1 : -1);
  }
  const found = (excerpt?.questions ?? []).filter((question) => gain(question) > 0).sort((p, q) => gain(q) - gain(p));
  const wording = comparison.test === "mcnemar" ? "Right only for" : "Better for";
  const tab = (model, count) =>
    h(
      "button",
      {
        ariaLabel: `${wording} ${model}: ${formatCount(count)}`,
        ariaPressed: model === winner,
        onclick: () => differingQuestions(view, comparison, a, b, excerpt, model),
      },
      `${wording} ${model}: `,
      h("b", formatCount(count)),
    );
  redraw(
    view,
    h(
      "div.controls",
      h("h2", `Where they differ on ${dataset} `, h("span.quiet", metric)),
      h("div.switch", tab(a, only_a), tab(b, only_b)),
    ),
    found.length < (winner === b ? only_b : only_a) && h("p.notice", leftOut(dataset, excerpt)),
    paged(found, 20, (question) => questionView(question, sides(question), { metric, open: question === found[0] })),
  );
}

async function compare() {
  const all = await excerpts();
  const view = h("div");
  function show(a, b) {
    const found = comparisonsOf(a, b);
    const flipped = h("section.card");
    const choose = (comparison) => differingQuestions(flipped, comparison, a, b, all.get(comparison.dataset));
    const lacking = datasets.filter((dataset) => !found.some((comparison) => comparison.dataset === dataset));
    if (found.length) choose(found.find((c) => c.only_a + c.only_b) ?? found[0]);
    redraw(
      view,
      h(
        "section.card",
        h(
          "div.controls",
          h("h2", "Paired differences"),
          menu("Model A", models, a, (chosen) => show(chosen, chosen === b ? a : b)),
          menu("Model B", models, b, (chosen) => show(chosen === a ? b : a, chosen)),
        ),
        found.length > 0 && [
          h(
            "div.tall",
            differencesTable(found, a, b, (c) => (choose(c), flipped.scrollIntoView())),
          ),
          quiet(
            "Both models are measured on the same questions. A finding needs an adjusted p below 0.05, by Holm's correction: ",
            `on a primary metric, for the report's ${plural(report.comparisons.filter((c) => c.primary).length, "comparison")} of those, `,
            `and on any other metric, for all ${formatCount(report.comparisons.length)}. The intervals are not adjusted.`,
          ),
        ],
        lacking.length > 0 && quiet(`Not compared, for lack of a complete score from both: ${lacking.join(", ")}.`),
      ),
      found.length > 0 && flipped,
    );
  }
  // At first, the two leaders of the first dataset that was compared.
  const [first] = report.comparisons;
  const standing = (model) =>
    (metricOf(entryOf(model, first.dataset), first.metric)?.value ?? NaN) * direction(first.metric);
  const [leader, second] = first
    ? models.filter((m) => !isNaN(standing(m))).sort((p, q) => standing(q) - standing(p))
    : models;
  show(second, leader);
  return view;
}
