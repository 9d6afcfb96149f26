// A table as CSV, Markdown or LaTeX, and as text on the clipboard. In each, a name or a note stays text.

/** A drawn cell as its `text`, with its notes in brackets, and whether it is `bold`. This takes the element apart. */
function readCell(element) {
  const smalls = [...element.querySelectorAll("small")];
  for (const small of smalls) small.remove();
  const notes = smalls.filter((small) => small.textContent && !small.matches(".minor"));
  const brackets = notes.length ? ` (${notes.map((small) => small.textContent).join("; ")})` : "";
  return { text: element.textContent + brackets, bold: element.querySelector(".best") != null };
}

const cellOf = (column, row) => readCell(h("div", column.cell(row)));
const oneLine = (text) => text.replace(/[\s\p{Cc}]+/gu, " ").trim();

/** Text that a spreadsheet would run as a formula gets an apostrophe in front, as in the run's own CSV files. */
const withoutFormula = (text) => (/^(\s*[=+\-@]|[\t\r])/.test(text) ? `'${text}` : text);

function csvValue(value) {
  if (typeof value !== "string") return String(value ?? "");
  const asEscape = (control) => `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = withoutFormula(value).replace(/(?![\t\r\n])\p{Cc}/gu, asEscape);
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function fieldsOf(column, row) {
  if (column.fields) return column.fields(row);
  const key = column.key?.(row);
  return { "": typeof key === "number" ? key : cellOf(column, row).text };
}

/** Numbers keep all their digits, and the ends of an interval have a column each. */
function asCsv(columns, rows) {
  const csvColumns = columns.flatMap((column) => {
    const fields = rows.map((row) => fieldsOf(column, row));
    const endings = distinct(fields.flatMap(Object.keys));
    return endings.map((ending) => [`${headingOf(column)} ${ending}`.trim(), ...fields.map((each) => each[ending])]);
  });
  const line = (place) => csvColumns.map((values) => csvValue(values[place])).join(",");
  return Array.from({ length: rows.length + 1 }, (_, place) => `${line(place)}\r\n`).join("");
}

/** An underscore inside a word, as in `win_rate`, is harmless. */
const MARKDOWN_SYNTAX = /[\\`*|<>[\]&~$]|(?<![\p{L}\p{N}])_|_(?![\p{L}\p{N}])/gu;
const escapeMarkdown = (text) => oneLine(text).replace(MARKDOWN_SYNTAX, "\\$&");

function asMarkdown(columns, rows) {
  const format = ({ text, bold }) => (bold ? `**${escapeMarkdown(text)}**` : escapeMarkdown(text));
  const lines = [
    columns.map((column) => escapeMarkdown(headingOf(column))),
    columns.map(() => "---"),
    ...rows.map((row) => columns.map((column) => format(cellOf(column, row)))),
  ];
  return lines.map((cells) => `| ${cells.join(" | ")} |\n`).join("");
}

const LATEX_ESCAPES = new Map([
  ...[..."#$%&_{}"].map((sign) => [sign, `\\${sign}`]),
  // At the start of a row, these would be read as arguments of the line break before them.
  ...[..."[]*"].map((sign) => [sign, `{${sign}}`]),
  ["\\", "\\textbackslash{}"],
  ["~", "\\textasciitilde{}"],
  ["^", "\\textasciicircum{}"],
  ["`", "\\textasciigrave{}"],
  ["<", "\\textless{}"],
  [">", "\\textgreater{}"],
  ["|", "\\textbar{}"],
  ["−", "$-$"],
  ["↓", "$\\downarrow$"],
]);

function escapeLatex(text) {
  const escaped = [...oneLine(text)].map((sign) => LATEX_ESCAPES.get(sign) ?? sign).join("");
  return escaped.replace(/-(?=-)/g, "-{}"); // Two hyphens would become a dash.
}

function asLatex(title, columns, rows) {
  const format = ({ text, bold }) => (bold ? `\\textbf{${escapeLatex(text)}}` : escapeLatex(text));
  const line = (cells) => `${cells.join(" & ")} \\\\`;
  return [
    "% Needs \\usepackage{booktabs}.",
    "\\begin{table}",
    "\\centering",
    `\\caption{${escapeLatex(title)}}`,
    `\\begin{tabular}{${"l".repeat(columns.length)}}`,
    "\\toprule",
    line(columns.map((column) => escapeLatex(headingOf(column)))),
    "\\midrule",
    ...rows.map((row) => line(columns.map((column) => format(cellOf(column, row))))),
    "\\bottomrule",
    "\\end{tabular}",
    "\\end{table}\n",
  ].join("\n");
}

/** `rows()` gives all rows, in the order on screen. */
function saveTableButtons(title, columns, rows) {
  return saveButtons(title, {
    CSV: ["csv", () => asCsv(columns, rows())],
    Markdown: ["md", () => asMarkdown(columns, rows())],
    LaTeX: ["tex", () => asLatex(title, columns, rows())],
  });
}

// A browser would copy each line of a cell as a row of its own. This copies the selected rows, with tabs between cells.
addEventListener("copy", (event) => {
  const selection = getSelection();
  const isSelected = (element) => element.checkVisibility() && selection.containsNode(element, true);
  const holdsSelection = (card) => card.contains(selection.anchorNode) && card.contains(selection.focusNode);
  const selectedCard = [...document.querySelectorAll(".card")].find(holdsSelection);
  const grids = [...(selectedCard?.querySelectorAll("table") ?? [])].filter(isSelected);
  if (grids.length !== 1) return;
  const lines = [...grids[0].rows].filter(isSelected);
  if (lines.flatMap((line) => [...line.cells]).filter(isSelected).length < 2) return;
  // A spreadsheet would take a quotation mark for the start of a quoted cell, which may hold a formula.
  const text = (cell) => withoutFormula(oneLine(readCell(cell.cloneNode(true)).text)).replace(/^"/, `'"`);
  event.clipboardData.setData("text/plain", lines.map((line) => `${[...line.cells].map(text).join("\t")}\n`).join(""));
  event.preventDefault();
});
