// The header, and the view that the address names. A view is kept until its address changes from outside.

const views = [
  ["Overview", overview],
  ...(models.length > 1 ? [["Compare", compare]] : []),
  ["Samples", samples],
  ["Provenance", provenance],
].map(([title, make]) => {
  const name = title.toLowerCase();
  return { name, make, address: null, link: h("a", { href: `#${name}` }, title), element: h(`div.${name}`) };
});
const currentView = () => views.find((view) => view.name === addressedView()) ?? views[0];

/** Notes which state the current view shows, so that its tab leads back to that state. */
function rememberAddress() {
  const view = currentView();
  view.address = addressOf(view.name, readAddress());
  view.link.href = view.address;
}

function unknownNotice() {
  const values = [...unknownInAddress].map((value) => `“${value}”`).join(", ");
  return values && h("p.notice.unknown", `The address names ${values}, which this view lacks. It is ignored.`);
}

async function navigate() {
  const current = currentView();
  for (const view of views) {
    view.element.hidden = view !== current;
    view.link.ariaCurrent = view === current ? "page" : null;
  }
  // The link that led here may lie in a view that is now hidden.
  if (!document.activeElement.checkVisibility()) current.link.focus();
  const address = addressOf(current.name, readAddress());
  if (current.address === address) return;
  rememberAddress();
  if (!current.element.firstChild) fill(current.element, quiet("Unpacking…"));
  unknownInAddress.clear();
  const making = current.make();
  const made = making instanceof Promise ? await making : making;
  redraw(current.element, unknownNotice(), made);
  // A view that had to wait for its data may have read the address of another view.
  if (currentView() !== current) current.address = null;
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
addEventListener("addresswritten", rememberAddress);
addEventListener("addresswritten", () => currentView().element.querySelector(".unknown")?.remove());
addEventListener("hashchange", navigate);
navigate();
