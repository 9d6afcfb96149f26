// When each model was asked and scored.

const LONGEST_PAUSE = 60;
const STAGES = [
  { label: "Inference", thickness: 14, mark: { colour: "var(--span)", shape: SHAPES[2] } },
  { label: "Scoring", thickness: 6, mark: { colour: "var(--quiet)", shape: SHAPES[2] } },
];

/**
 * Gives each span its `start` and `end` on a clock that skips long pauses, and returns how many there are.
 * Results are reused from earlier runs, and the days between those would squeeze every bar to nothing.
 */
function skipPauses(spans) {
  spans.sort((a, b) => a.times[0] - b.times[0]);
  let skipped = spans[0].times[0];
  let latest = skipped;
  let pauses = 0;
  for (const span of spans) {
    const [start, end] = span.times;
    if (start - latest > LONGEST_PAUSE) {
      skipped += start - latest;
      pauses++;
    }
    latest = Math.max(latest, end);
    Object.assign(span, { start: start - skipped, end: end - skipped });
  }
  return pauses;
}

function timeline() {
  const [inference, scoring] = STAGES;
  const spans = report.entries.flatMap((entry) => [
    ...entry.asking.map((times) => ({ entry, times, stage: inference })),
    ...(entry.scoring ? [{ entry, times: entry.scoring, stage: scoring }] : []),
  ]);
  if (!spans.length) return quiet("Nothing has finished.");
  const pauses = skipPauses(spans);
  const rowOf = (entry) => (report.entries.length > 30 ? entry.model : `${entry.model} · ${entry.dataset}`);
  const rows = distinct(report.entries.map(rowOf));
  const last = spans.reduce((latest, span) => Math.max(latest, span.end), 0);
  const axis = linearAxis("time", [0, last], { limits: [0], format: duration });

  function draw(width) {
    const legend = drawLegend(STAGES, width);
    const { shapes, height, x, y } = drawRows(rows, axis, width, legend.height);
    function bar({ entry, times, stage, start, end }) {
      const top = y(rows.indexOf(rowOf(entry))) - stage.thickness / 2;
      const size = { width: Math.max(3, x(end) - x(start)), height: stage.thickness };
      return withTooltip(
        `${stage.label} of ${entry.model} on ${entry.dataset}: ${duration(end - start)}, from ${formatDate(times[0])}`,
        svg("rect", { x: x(start), y: top, ...size, rx: 2, fill: stage.mark.colour }),
      );
    }
    const bars = STAGES.map((stage) => spans.filter((span) => span.stage === stage).map(bar));
    return { height, shapes: [legend.shapes, shapes, bars] };
  }
  const note = pauses > 0 && `Left out: ${plural(pauses, "pause")} of over a minute, such as the time between runs.`;
  return figure("Inference and scoring", "When each model was asked and scored", draw, note);
}
