// The results of `bitroof compare`.

const CHANGES = [
  ["slower", "slower"],
  ["faster", "faster"],
  ["same", "within the threshold"],
  ["unclear", "too noisy to tell"],
  ["only_old", "only in OLD"],
  ["only_new", "only in NEW"],
];

function drawChanges(canvas, choices, rows, threshold) {
  const wordsOfRow = (row) =>
    [...String(row.workload).split(" "), row.device, row.isa].filter(known);
  const telling = withoutShared(rows.map(wordsOfRow));
  const urgency = (row) => (row.change === "slower" ? 1000 : 0) + Math.log(row.ratio);
  const lines = [...rows]
    .sort((a, b) => urgency(b) - urgency(a))
    .map((row) => ({
      name: telling(wordsOfRow(row)).join(" ") || row.workload,
      figure: show.ratio(row.ratio),
      paint: colourOfVerdict(row.change),
      value: row.ratio,
      low: row.ratio_lo,
      high: row.ratio_hi,
      tip: () => [
        row.workload,
        `${show.time(row.old_s)} → ${show.time(row.new_s)}, ${range(row.ratio_lo, row.ratio_hi, show.ratio)}`,
        `Runs: ${row.old_runs} and ${row.new_runs}`,
        row.notes,
      ],
    }));
  const present = CHANGES.filter(([change]) => rows.some((row) => row.change === change));
  const legend = present.map(([change, name]) => [name, colourOfVerdict(change), "dot"]);
  drawRatios(canvas, choices, lines, {
    legend: [...legend, threshold >= 0 && ["threshold", "var(--bad)", "dashes"]],
    title: "New time over old",
    limit: 1 + threshold,
  });
}

function comparisonView({ rows, summary }) {
  const { conclusion, threshold, mean_ratio: mean, notes } = summary[0] ?? {};
  const countOf = (change) => rows.filter((row) => row.change === change).length;
  const pairs = rows.filter((row) => positive(row.ratio));
  return {
    conclusion: conclusion ?? `Of ${count(pairs.length, "row")}, ${countOf("slower")} got slower.`,
    details: [
      positive(mean) && `On average, NEW takes ${show.ratio(mean)} the time of OLD.`,
      rows.some((row) => row.modelled) && "Expected times are modelled, and have no interval.",
    ],
    warnings: notesIn(notes).map((note) => `Note: ${note}.`),
    tiles: CHANGES.filter(([change], index) => index < 4 || countOf(change)).map(
      ([change, name]) => ({
        name,
        value: countOf(change),
        tone: countOf(change) ? TONES.get(change) : null,
      }),
    ),
    figures: [
      figure(
        "Changes",
        "The worst comes first. Each ratio has its 95% interval, which allows for the scatter between runs.",
        (canvas, choices) => drawChanges(canvas, choices, pairs, threshold),
      ),
    ],
    tables: [
      [
        "Rows",
        rows,
        "workload device? isa? old_s new_s ratio ratio_lo ratio_hi change old_runs? new_runs? notes",
      ],
    ],
  };
}
