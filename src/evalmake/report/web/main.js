// The header, and the view that the address names. A view is made when it is first asked for, and then kept.

const views = [
  ["Overview", overview],
  ...(models.length > 1 ? [["Compare", compare]] : []),
  ["Samples", samples],
  ["Provenance", provenance],
].map(([title, make]) => {
  const id = title.toLowerCase();
  return { make, hash: `#${id}`, link: h("a", { href: `#${id}` }, title), element: h(`div.${id}`) };
});

async function navigate(hash) {
  const current = views.find((view) => view.hash === hash) ?? views[0];
  for (const view of views) {
    view.element.hidden = view !== current;
    view.link.ariaCurrent = view === current ? "page" : null;
  }
  if (current.element.firstChild) return;
  fill(current.element, quiet("Unpacking…"));
  const made = current.make();
  fill(current.element, made instanceof Promise ? await made : made);
}

const sampleCount = sum(report.entries.flatMap((entry) => Object.values(entry.metrics[0].outcomes ?? {})));
fill(
  document.getElementById("facts"),
  [
    plural(models.length, report.entries.some((entry) => entry.variant) ? "variant" : "model"),
    plural(datasets.length, "dataset"),
    plural(sampleCount, "sample"),
    formatDate(report.written),
    `evalmake ${report.version}`,
  ].join(" · "),
);
fill(
  document.querySelector("nav"),
  views.map((view) => view.link),
);
fill(
  document.querySelector("main"),
  views.map((view) => view.element),
);
addEventListener("hashchange", () => navigate(location.hash));
navigate(location.hash);
