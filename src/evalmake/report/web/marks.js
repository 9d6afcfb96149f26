// The colour and shape by which each model is known. After ten colours, the next shape begins.

const COLOURS = 10;

/** The corners of a regular polygon around the origin. `turn` is a share of the angle between two corners. */
function polygon(corners, radius, turn = 0) {
  const angles = Array.from({ length: corners }, (_, i) => (2 * Math.PI * (i + turn)) / corners);
  return angles.map((angle) => [radius * Math.sin(angle), -radius * Math.cos(angle)]);
}

/** A circle, a triangle, a square, a diamond and a triangle on its tip. Each fits between -1 and 1. */
const SHAPES = [polygon(20, 0.8), polygon(3, 1), polygon(4, 1, 0.5), polygon(4, 1), polygon(3, 1, 0.5)];
/** The line that goes with each shape. */
const DASHES = ["none", "7 4", "2 3", "10 3 2 3", "4 7"];

function markAt(place) {
  const kind = Math.floor(place / COLOURS) % SHAPES.length;
  return { colour: `var(--model-${place % COLOURS})`, shape: SHAPES[kind], dashes: DASHES[kind] };
}
const markOf = (model) => markAt(models.indexOf(model));

/** The CSS properties that give an element the model's mark. */
function modelMark(model) {
  const { colour, shape } = markOf(model);
  const corners = shape.map((corner) => corner.map((x) => `${Math.round(50 + 50 * x)}%`).join(" "));
  return { "--colour": colour, "--shape": `polygon(${corners})` };
}

const modelName = (model) => h("span.model", modelMark(model), model);
