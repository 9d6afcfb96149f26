// The Compare view: two models' paired differences, on each dataset and subset. flipped.js lists the questions.

const negated = (value) => (value == null ? null : -value);

/** The comparisons of A with B. Each pair is stored once, in the config's order. */
function comparisonsOf(comparisons, a, b) {
  const swapped = (c) => ({
    ...c,
    model_a: a,
    model_b: b,
    value_a: c.value_b,
    value_b: c.value_a,
    only_a: c.only_b,
    only_b: c.only_a,
    difference: -c.difference,
    ci_low: negated(c.ci_high),
    ci_high: negated(c.ci_low),
  });
  const between = (one, other) => comparisons.filter((c) => c.model_a === one && c.model_b === other);
  return [...between(a, b), ...between(b, a).map(swapped)];
}

/** The columns of a table of comparisons, after the first. `choose(comparison)` shows its flipped questions. */
function differenceColumns(comparisons, choose) {
  const reach = (c) => Math.max(...[c.difference, c.ci_low, c.ci_high].map(Math.abs)) * 1.05 || 1;
  const byMetric = Map.groupBy(comparisons, (c) => c.metric);
  const scales = new Map([...byMetric].map(([metric, same]) => [metric, Math.max(...same.map(reach))]));
  function difference(c) {
    const scale = scales.get(c.metric);
    const picture = whisker(c.difference, c, -scale, scale, c.better ? "centred" : "centred.unsure");
    return h("div.score", h("b", signed(c.difference)), picture, h("small", interval(c, signed)));
  }
  function flipped(c) {
    const text = `${formatCount(c.only_a + c.only_b)} of ${formatCount(c.n)}`;
    return c.isGroup ? text : h("button.link", { onclick: () => choose(c) }, text);
  }
  const column = (title, note, key, format, best) => ({ title, note, key, best, cell: (c) => format(key(c)) });
  const { model_a: a, model_b: b } = comparisons[0];
  return [
    {
      title: "B − A",
      key: (c) => c.difference * directionOf([c]),
      cell: difference,
      fields: (c) => ({ "": c.difference, ci_low: c.ci_low, ci_high: c.ci_high }),
    },
    {
      title: "Finding",
      key: (c) => c.better,
      cell: (c) => (c.better ? h("b", modelName(c.better), " is better") : h("span.quiet", "no clear difference")),
    },
    column("A", a, (c) => c.value_a, number),
    column("B", b, (c) => c.value_b, number),
    {
      title: "p",
      key: (c) => c.p_value,
      best: -1,
      cell: (c) => [probability(c.p_value), h("small", c.test === "mcnemar" ? "McNemar" : c.test)],
      fields: (c) => ({ "": c.p_value, test: c.test }),
    },
    column("p", "adjusted", (c) => c.p_adjusted, probability, -1),
    {
      title: "Flipped",
      key: (c) => c.only_a + c.only_b,
      cell: flipped,
      fields: (c) => ({ only_a: c.only_a, only_b: c.only_b, of: c.n }),
    },
  ];
}

function differencesTable(comparisons, choose) {
  const name = (c) => (c.isGroup ? `${c.dataset} (group)` : c.dataset);
  const notes = (c) => [c.metric, c.primary && !c.isGroup && "primary", c.note].filter(Boolean).join(", ");
  const names = {
    ...textColumn("Dataset", name),
    cell: (c) => [name(c), h("small", notes(c))],
    fields: (c) => ({ "": name(c), metric: c.metric, note: c.note }),
  };
  const { model_a: a, model_b: b } = comparisons[0];
  const options = { title: `Paired differences of ${a} (A) and ${b} (B)`, id: "differences" };
  const isSequential = (c) => c.test === "sequential";
  const primary = report.comparisons.filter((c) => c.primary && !isSequential(c)).length;
  return [
    table([names, ...differenceColumns(comparisons, choose)], comparisons, options),
    quiet(
      "Both models are measured on the same questions. A finding needs an adjusted p below 0.05, by Holm's correction: ",
      primary > 0 && `on a primary metric, for the report's ${plural(primary, "comparison")} of those, `,
      comparisons.some(isSequential) && "on the primary metric of a dataset with “until”, for that dataset's pairs, ",
      `and on any other metric, for all ${formatCount(report.comparisons.length)}. `,
      comparisons.some((c) => c.isGroup) && "Groups are corrected among themselves. ",
      "The 95% intervals are not adjusted.",
    ),
  ];
}

/** At first, the subset on which A is weakest against B is at the top. */
function subsetDifferencesTable(comparisons, choose) {
  const { dataset, metric, model_a: a, model_b: b } = comparisons[0];
  const columns = [textColumn("Subset", (c) => subsetName(c.subset)), ...differenceColumns(comparisons, choose)];
  const title = `${metric} on ${dataset} by subset, of ${a} (A) and ${b} (B)`;
  return [
    table(columns, comparisons, { title, heading: metric, id: "subsets", sortedBy: 1 }),
    quiet(`The p-values are adjusted for this table's ${plural(comparisons.length, "test")}.`),
  ];
}

/** The pair in the address. Without one, the two leaders of the first dataset that was compared. */
function addressedPair({ a, b }) {
  const [first] = report.comparisons;
  const ranked = first ? bestFirst(byDataset.get(first.dataset), first.metric).map((entry) => entry.model) : models;
  const leaderOtherThan = (model) => ranked.find((each) => each !== model);
  const modelB = oneOf(models, b, leaderOtherThan(a));
  return [a === modelB ? leaderOtherThan(modelB) : oneOf(models, a, leaderOtherThan(modelB)), modelB];
}

/** The menus of A and B. To pick the other menu's model swaps the two. */
function pairMenus(a, b, choose) {
  function side(label, own, other, pairWith) {
    const element = menu(label, models, own, (chosen) => (chosen === other ? choose(b, a) : pairWith(chosen)));
    // An arrow key picks each option that it passes, so it must skip the other model.
    const option = element.querySelector("select").options[models.indexOf(other)];
    element.onkeydown = () => (option.disabled = true);
    element.onpointerdown = () => (option.disabled = false);
    return element;
  }
  return [
    side("Model A", a, b, (chosen) => choose(chosen, b)),
    side("Model B", b, a, (chosen) => choose(a, chosen)),
    h("button.plain", { ariaLabel: "Swap A and B", onclick: () => choose(b, a) }, "Swap"),
  ];
}

/** Says why the pair has no comparison on these datasets. */
function notCompared(lacking, pair) {
  const isComplete = (entry) => entry != null && !entry.error;
  const byReason = Map.groupBy(lacking, (dataset) =>
    pair.every((model) => isComplete(entryOf(model, dataset)))
      ? "as no sound paired test applies to these scores"
      : "for lack of a complete score from both",
  );
  return [...byReason].map(([reason, some]) => quiet(`Not compared, ${reason}: ${some.join(", ")}.`));
}

let subsetComparisons;

/** The cards on one dataset: its subsets, and its flipped questions. `found` has the pair's comparisons. */
function datasetCards(found, allExcerpts, state, choose, chooseFlipped) {
  const compared = distinct(found.map((c) => c.dataset));
  const firstFlipped = (comparisons) => comparisons.find((c) => c.only_a + c.only_b) ?? comparisons[0];
  const dataset = oneOf(compared, state.dataset, firstFlipped(found).dataset);
  const ofDataset = found.filter((c) => c.dataset === dataset);
  const metrics = ofDataset.map((c) => c.metric);
  const chosen = ofDataset[metrics.indexOf(oneOf(metrics, state.metric, firstFlipped(ofDataset).metric))];
  const ofPair = comparisonsOf(subsetComparisons, chosen.model_a, chosen.model_b);
  const bySubset = ofPair.filter((c) => c.dataset === dataset);
  const untested = new Map(Object.entries(report.untested_subsets)).get(dataset);
  const chooseDataset = (name) => choose({ dataset: name, metric: "", subset: "" });
  return [
    (ofPair.length > 0 || untested) &&
      h(
        "section.card.by-subset",
        h("div.controls", h("h2", "By subset"), menu("Dataset", compared, dataset, chooseDataset)),
        bySubset.length > 0
          ? subsetDifferencesTable(bySubset, chooseFlipped)
          : quiet(untested ? `The subsets of ${dataset} are not tested. ${untested}` : `${dataset} has no subsets.`),
      ),
    flippedQuestions(chosen, bySubset, allExcerpts.get(dataset)),
  ];
}

async function compare() {
  const allExcerpts = await excerpts();
  subsetComparisons ??= await unpack("subsets-data");
  const view = h("div");
  return drawnFromAddress(view, (state, change) => {
    // A change of what is compared also forgets which of its questions were shown.
    const choose = (changes) => change({ better: "", open: "", closed: "", ...changes });
    const choosePair = (one, other) => choose({ a: one, b: other });
    function chooseFlipped({ dataset, metric, subset }) {
      choose({ dataset, metric, subset: subset == null ? "" : subsetName(subset) });
      moveTo(view.querySelector(".flipped"));
    }
    const [a, b] = addressedPair(state);
    const found = comparisonsOf(report.comparisons, a, b).filter((c) => c.primary || !winRateAgainst(c.metric));
    const groups = comparisonsOf(report.group_comparisons, a, b).map((c) => ({ ...c, isGroup: true }));
    const lacking = datasets.filter((dataset) => !found.some((c) => c.dataset === dataset));
    return [
      h(
        "section.card.differences",
        h("div.controls", h("h2", "Paired differences"), pairMenus(a, b, choosePair)),
        found.length > 0 && differencesTable([...groups, ...found], chooseFlipped),
        notCompared(lacking, [a, b]),
      ),
      found.length > 0 && datasetCards(found, allExcerpts, state, choose, chooseFlipped),
    ];
  });
}
