// The Samples view: its filters, and the list of questions. The address holds both, and the open question.

const QUESTIONS_PER_PAGE = 50;
const MAX_UNFOLDED_NOTES = 3;
/** In the address, `open` is the id of the question that was opened last, and `in` its dataset. */
const NOTHING_OPEN = { open: "", in: "", sample: "", of: "" };

/** Says which of these datasets the page holds only some samples of, or none. */
function leftOutNotice(shownDatasets, all) {
  const lacking = shownDatasets.filter((dataset) => leftOut(dataset, all.get(dataset)));
  if (!lacking.length) return null;
  const notes = lacking.map((dataset) => h("p", leftOut(dataset, all.get(dataset))));
  if (notes.length <= MAX_UNFOLDED_NOTES) return h("div.notice", notes);
  const partly = lacking.filter((dataset) => all.has(dataset)).length;
  const wholly = lacking.length - partly;
  const shares = [
    partly > 0 && `only some of the samples of ${plural(partly, "dataset")}`,
    wholly > 0 && `no samples of ${plural(wholly, "dataset")}`,
  ];
  return h("div.notice", folded(`This page holds ${shares.filter(Boolean).join(", and ")}`, notes));
}

/** The address names the question, and `sample` may be the place of the sample shown on the side `of` one model. */
const isAddressed = (question, address) =>
  question.id === address.open && question.excerpt.dataset === (address.in ?? address.dataset);

/** A row that records in the address when it is opened or closed, and which of its samples is chosen. */
function addressedQuestion({ question, answers, matches, startWith }, address) {
  const open = isAddressed(question, address);
  const asOpen = { ...NOTHING_OPEN, open: question.id, in: question.excerpt.dataset };
  function addressedPlace(answer) {
    const place = Number(address.sample);
    return open && answer.model === address.of && answer.samples[place] ? place : startWith(answer);
  }
  const onchoose = (answer, sample) => writeAddress({ ...asOpen, sample, of: answer.model }, { replace: true });
  const view = questionView(question, answers, { open, matches, startWith: addressedPlace, onchoose });
  view.firstChild.addEventListener("click", () => {
    if (!view.open) writeAddress(asOpen);
    else if (isAddressed(question, readAddress())) writeAddress(NOTHING_OPEN);
  });
  return view;
}

async function samples() {
  const all = await excerpts();
  const address = readAddress();
  const state = {
    search: address.search ?? "",
    dataset: oneOf(datasets, address.dataset, ""),
    model: oneOf(models, address.model, ""),
    show: oneOf([...SAMPLE_FILTERS.keys()], address.show),
    subset: address.subset ?? "",
  };
  const chosenDatasets = () => (state.dataset ? [state.dataset] : datasets);
  const chosenExcerpts = () => chosenDatasets().flatMap((dataset) => all.get(dataset) ?? []);
  const subsetMenu = h("div.optional");
  const notice = h("div");
  const count = h("p", { role: "status" });
  const legend = h("div.legend", models.map(modelName));
  const list = h("div");

  function drawSubsetMenu() {
    const inPage = chosenExcerpts().flatMap((excerpt) => distinct(excerpt.questions.map((each) => each.subset)));
    const scored = chosenDatasets().flatMap((dataset) => byDataset.get(dataset).flatMap((entry) => entry.subsets));
    const names = [...inPage, ...scored.filter((metric) => metric.kind === "subset").map((metric) => metric.subset)];
    const subsets = names.some(Boolean) ? distinct(names.map(subsetName)).sort() : [];
    state.subset = oneOf(subsets, state.subset, "");
    fill(subsetMenu, subsets.length > 0 && menu("Subset", [["", "All"], ...subsets], state.subset, change("subset")));
  }
  function drawList(opened) {
    const found = chosenExcerpts().flatMap((excerpt) => filteredQuestions(excerpt, state));
    const reach = found.findIndex(({ question }) => isAddressed(question, opened));
    if (opened.open && reach < 0) unknownInAddress.add(opened.open);
    fill(notice, leftOutNotice(chosenDatasets(), all));
    fill(count, plural(found.length, "question"));
    legend.hidden = Boolean(state.model);
    fill(list, paged(found, QUESTIONS_PER_PAGE, (each) => addressedQuestion(each, opened), reach));
  }
  function change(key) {
    return (value) => {
      const isStillTyping = key === "search" && state.search !== "" && !readAddress().open;
      state[key] = value;
      if (key === "dataset") drawSubsetMenu();
      writeAddress({ ...state, ...NOTHING_OPEN }, { replace: isStillTyping });
      drawList({});
    };
  }
  drawSubsetMenu();
  drawList(address);
  requestAnimationFrame(() => moveToOpenQuestion(list));

  const search = h("input", {
    type: "search",
    ariaLabel: "Search",
    placeholder: "Prompts, replies, reasons, ids",
    value: state.search,
    oninput: (event) => change("search")(event.target.value),
  });
  const showOptions = [...SAMPLE_FILTERS].map(([value, { label }]) => [value, label]);
  return h(
    "section.card",
    h(
      "div.controls",
      h("label.grow", h("span", "Search"), search),
      menu("Dataset", [["", "All"], ...datasets], state.dataset, change("dataset")),
      subsetMenu,
      menu("Model", [["", "All"], ...models], state.model, change("model")),
      menu("Show", showOptions, state.show, change("show")),
    ),
    notice,
    h("div.line.count", count, legend),
    list,
  );
}

function moveToOpenQuestion(list) {
  const view = list.querySelector(".question[open]");
  if (!view) return;
  view.firstChild.focus({ preventScroll: true });
  view.scrollIntoView();
  revealAnswer(view);
}
