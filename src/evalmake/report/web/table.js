// The table that every view uses.

/** Columns have a `title`, a `cell(row)`, and to be sortable a `key(row)`, whose `best` end (1 or -1) comes first. */
function table(columns, rows, { sortedBy } = {}) {
  const body = h("tbody");
  const lines = new Map(
    rows.map((row) => [
      row,
      h(
        "tr",
        columns.map((c, i) => h(i ? "td" : "th", c.cell(row))),
      ),
    ]),
  );
  const heads = columns.map((column, place) => {
    const onclick = () => sort(place, heads[place].ariaSort === order(column.best) ? -1 : 1);
    const title = [column.title, column.note && h("small", column.note)];
    return h("th", { scope: "col" }, column.key ? h("button", { onclick }, title) : title);
  });
  const order = (best = 1) => (best > 0 ? "descending" : "ascending");
  function sort(place, way) {
    const { key, best = 1 } = columns[place];
    const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
    const sorted = rows.toSorted(
      (a, b) => (key(a) == null) - (key(b) == null) || compare(key(b) ?? 0, key(a) ?? 0) * best * way,
    );
    heads.forEach((head, i) => (head.ariaSort = i === place ? order(best * way) : null));
    fill(
      body,
      sorted.map((row) => lines.get(row)),
    );
  }
  if (sortedBy == null) fill(body, [...lines.values()]);
  else sort(sortedBy, 1);
  return h("div.scroll", { tabIndex: 0 }, h("table", h("thead", h("tr", heads)), body));
}
