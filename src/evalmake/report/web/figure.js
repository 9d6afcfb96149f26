// A chart in the page: it fits its column, and can be saved as SVG or PNG, on white and with its title.

const SAVED_WIDTH = 720;
const PNG_SCALE = 3;
const MAX_CANVAS_SIDE = 16_000;

function picture(title, width, height, shapes) {
  const look = { "font-family": FONT, "font-size": 12, fill: "var(--text)" };
  const size = { width, height, viewBox: `0 0 ${width} ${height}` };
  return svg("svg", { ...size, ...look, role: "img", "aria-label": title }, shapes);
}

function wrapped(text, width) {
  const lines = [];
  for (const word of text.split(" ")) {
    if (lines.length && textWidth(`${lines.at(-1)} ${word}`) <= width) lines.push(`${lines.pop()} ${word}`);
    else lines.push(shortened(word, width));
  }
  return lines;
}

/** The chart under its title, with the light theme's colours written out. */
function pictureToSave(title, draw) {
  const margin = 20;
  const lines = wrapped(title, SAVED_WIDTH / 1.4); // The title's letters are up to 1.4 times as wide as the others.
  const heading = lines.map((line, i) => svgText(margin, 26 + 20 * i, line, { "font-size": 15, "font-weight": 700 }));
  const top = 30 + 20 * lines.length;
  const { height, shapes } = draw(SAVED_WIDTH);
  const saved = picture(title, SAVED_WIDTH + 2 * margin, top + height + margin, [
    svg("rect", { width: "100%", height: "100%", fill: "#fff" }),
    heading,
    svg("g", { transform: `translate(${margin} ${top})` }, shapes),
  ]);
  const lightTheme = getComputedStyle(document.getElementById("light-theme"));
  for (const element of [saved, ...saved.querySelectorAll("*")]) {
    for (const name of ["fill", "stroke"]) {
      const variable = element.getAttribute(name)?.match(/^var\((.*)\)$/)?.[1];
      if (variable) element.setAttribute(name, lightTheme.getPropertyValue(variable));
    }
  }
  return saved;
}

/** XML allows no control characters. */
function svgSource(saved) {
  const source = new XMLSerializer().serializeToString(saved).toWellFormed();
  return source.replace(/[\p{Cc}\ufffe\uffff]/gu, " ");
}

async function pngOf(saved) {
  const image = h("img", { src: `data:image/svg+xml,${encodeURIComponent(svgSource(saved))}` });
  await image.decode();
  const scale = Math.min(PNG_SCALE, MAX_CANVAS_SIDE / image.height);
  const canvas = new OffscreenCanvas(scale * image.width, scale * image.height);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

/** `heading` is shown on screen, and `title` when it is saved. `draw(width)` returns the `shapes` and their `height`. */
function figure(heading, title, draw, note) {
  const holder = h("div.chart");
  function drawAt(width) {
    const { height, shapes } = draw(width);
    fill(holder, picture(title, width, height, shapes));
  }
  // The ruler has no height, so drawing does not resize it.
  const ruler = h("div");
  const fit = () => ruler.clientWidth > 0 && drawAt(ruler.clientWidth);
  new ResizeObserver(fit).observe(ruler);
  onPrint(holder, () => {
    drawAt(PAPER_WIDTH);
    return fit;
  });
  const buttons = saveButtons(title, {
    PNG: ["png", () => pngOf(pictureToSave(title, draw))],
    SVG: ["svg", () => svgSource(pictureToSave(title, draw))],
  });
  return h("figure", h("div.bar", h("h3", heading), h("span.tools", buttons)), ruler, holder, note && quiet(note));
}
