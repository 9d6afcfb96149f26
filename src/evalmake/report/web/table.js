// The table that every view uses. It sorts, says what is out of sight, and can be saved and printed whole.
//
// A column has:
//   title, note    Its heading, as text. `head()` may draw the title in another way.
//   cell(row)      Its contents. In a saved table, a `small` goes in brackets, and a `small.minor` is left out.
//   key(row)       What to sort by, if it can be sorted. `best` is 1 if the highest come first, and -1 if the lowest.
//   tier(row)      Optional. A row of a lower tier comes first, whatever its key.
//   fields(row)    Its values in a CSV file, by the ending of their heading. By default, its number or its text.

const ROWS_AT_FIRST = 30;

const headingOf = (column) => (column.note ? `${column.title} (${column.note})` : column.title);
const columnHead = (column) => [column.head?.() ?? column.title, column.note && h("small", column.note)];
const headRow = (heads) => h("thead", h("tr", heads));

function tableRow(columns, row) {
  const [first, ...others] = columns.map((column) => column.cell(row));
  const cells = others.map((content) => h("td", content));
  return h("tr", h("th", { scope: "row" }, first), cells);
}

/** `way` is 1 for the best first, and -1 for the best last. Rows without a key always come last. */
function sortedRows(rows, { key, best = 1, tier = () => 0 }, way) {
  const compare = (a, b) => (typeof a === "string" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  const known = rows.filter((row) => key(row) != null);
  known.sort((a, b) => (tier(a) - tier(b) || compare(key(b), key(a)) * best) * way);
  return [...known, ...rows.filter((row) => key(row) == null)];
}

/** The address holds a table's order as a column's heading, with "-" in front if the best come last. */
function addressedOrder(columns, id, sortedBy) {
  const value = id && readAddress()[`sort-${id}`];
  for (const column of columns.filter((each) => each.key)) {
    if (value === headingOf(column)) return { column, way: 1 };
    if (value === `-${headingOf(column)}`) return { column, way: -1 };
  }
  return sortedBy == null ? null : { column: columns[sortedBy], way: 1 };
}

/** A button that counts the columns beyond the right edge, and scrolls to them. */
function moreColumnsButton(scroller, heads) {
  const onclick = () => scroller.scrollBy({ left: 0.8 * (scroller.clientWidth - heads[0].offsetWidth) });
  const button = h("button.cue", { hidden: true, onclick });
  function update() {
    const edge = scroller.getBoundingClientRect().right + 1;
    const beyond = heads.filter((head) => head.getBoundingClientRect().right > edge).length;
    if (!beyond && document.activeElement === button) scroller.focus();
    button.hidden = !beyond;
    button.textContent = `${plural(beyond, "more column")} →`;
  }
  scroller.onscroll = update;
  new ResizeObserver(update).observe(scroller);
  return button;
}

/** Draws all rows in `holder`, as several tables if one would be wider than the paper. Each repeats the first column. */
function drawForPaper(holder, columns, rows) {
  function plainTable(some) {
    const heads = some.map((column) => h("th", columnHead(column)));
    const lines = rows.map((row) => tableRow(some, row));
    return h("table", headRow(heads), h("tbody", lines));
  }
  const whole = plainTable(columns);
  whole.classList.add("measured");
  fill(holder, whole);
  const widths = [...whole.rows[0].cells].map((head) => head.offsetWidth);
  const parts = [];
  let room = 0;
  for (let place = 1; place < columns.length; place++) {
    if (widths[place] > room) {
      parts.push([columns[0]]);
      room = PAPER_WIDTH - widths[0];
    }
    parts.at(-1).push(columns[place]);
    room -= widths[place];
  }
  fill(holder, parts.length ? parts.map(plainTable) : plainTable(columns));
}

/**
 * Options: `title` names the table when it is saved, and `heading` on screen. With an `id`, its order is kept in the
 * address. `sortedBy` is the index of the column to sort by at first. If it is `ranked`, it says what it is sorted by.
 */
function table(columns, rows, { title, heading, id, sortedBy, ranked = false }) {
  let order = addressedOrder(columns, id, sortedBy);
  let showsAll = rows.length <= ROWS_AT_FIRST;
  const inOrder = () => (order ? sortedRows(rows, order.column, order.way) : rows);
  const heads = columns.map((column) => {
    const button = column.key && h("button", { onclick: () => sortBy(column) }, columnHead(column));
    return h("th", { scope: "col" }, button ?? columnHead(column));
  });
  const body = h("tbody");
  const ranking = h("span.quiet", { ariaLive: "polite" });
  const more = h("button.more", { onclick: showAll }, `Show all ${formatCount(rows.length)} rows`);

  function draw() {
    const shown = showsAll ? inOrder() : inOrder().slice(0, ROWS_AT_FIRST);
    const lines = shown.map((row) => tableRow(columns, row));
    fill(body, lines);
    more.hidden = showsAll;
    if (!order) return;
    const { column, way } = order;
    for (const head of heads) head.ariaSort = null;
    heads[columns.indexOf(column)].ariaSort = (column.best ?? 1) * way > 0 ? "descending" : "ascending";
    fill(ranking, `Ranked by ${headingOf(column)}`, way < 0 && ", in reverse");
  }
  function sortBy(column) {
    order = { column, way: order?.column === column ? -order.way : 1 };
    if (id) writeAddress({ [`sort-${id}`]: order.way > 0 ? headingOf(column) : `-${headingOf(column)}` });
    draw();
  }
  function showAll() {
    showsAll = true;
    draw();
    body.rows[ROWS_AT_FIRST].tabIndex = -1;
    body.rows[ROWS_AT_FIRST].focus();
  }
  draw();

  const grid = h("table", headRow(heads), body);
  const scroller = h("div.scroll", { tabIndex: 0, role: "group", ariaLabel: title }, grid);
  const paper = h("div.paper");
  const tools = [moreColumnsButton(scroller, heads), saveTableButtons(title, columns, inOrder)];
  const bar = h("div.bar", heading && h("h3", heading), ranked && ranking, h("span.tools", tools));
  const element = h("div.table", bar, scroller, more, paper);
  onPrint(element, () => {
    drawForPaper(paper, columns, inOrder());
    return () => fill(paper);
  });
  return element;
}

const textColumn = (title, text) => ({ title, cell: (row) => h("span.name", text(row)), key: text, best: -1 });
const countColumn = (title, count) => ({ title, cell: (row) => formatCount(count(row)), key: count });
const modelColumn = (model = (row) => row) => ({ ...textColumn("Model", model), cell: (row) => modelName(model(row)) });
