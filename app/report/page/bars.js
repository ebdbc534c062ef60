// Charts with a line for each row. A group is {name, lines}, and each line has a `name`.

const LINES_AT_A_TIME = 36,
  RATIOS_AT_A_TIME = 24;
const LINE_HEIGHT = 22;

const linesBy = (rows, by, lineOf) =>
  [...groupBy(rows, by)].map(([name, some]) => ({ name, lines: some.map(lineOf) }));

// Whole groups where they fit, and otherwise a page of lines.
function pageOfGroups(choices, groups) {
  const tallest = most(groups.map((group) => group.lines.length + (group.name ? 1 : 0)));
  if (tallest <= LINES_AT_A_TIME)
    return choices.page(groups, Math.floor(LINES_AT_A_TIME / tallest));
  const lines = groups.flatMap((group) => group.lines.map((line) => ({ group, line })));
  return [...groupBy(choices.page(lines, LINES_AT_A_TIME), "group")].map(([group, members]) => ({
    ...group,
    lines: column(members, "line"),
  }));
}

// Writes the names, and gives each line its `y`. The marks go between `left` and `right`. In a
// narrow window, long names go above their lines.
function layOutLines(canvas, groups, figureOf) {
  const lines = groups.flatMap((group) => group.lines);
  const wanted = most(lines.map((line) => widthOf(line.name))) + 12;
  const isStacked = canvas.isNarrow && wanted > canvas.width * 0.4;
  const left = isStacked ? 2 : Math.min(wanted, canvas.width * 0.45);
  const area = {
    left,
    right: canvas.width - most(lines.map((line) => widthOf(figureOf(line)))) - 14,
    top: canvas.top,
  };
  for (const group of groups) {
    if (group.name) {
      canvas.top += group === groups[0] ? 0 : 10;
      canvas.text(0, canvas.top + 10, clip(group.name, canvas.width * 0.9), {
        style: "strong halo",
      });
      canvas.top += LINE_HEIGHT;
    }
    for (const line of group.lines) {
      const name = clip(line.name, isStacked ? canvas.width : left - 10);
      canvas.text(0, canvas.top + LINE_HEIGHT / 2, name, { style: "halo", tip: line.tip });
      canvas.top += isStacked ? 17 : 0;
      line.y = canvas.top + LINE_HEIGHT / 2;
      canvas.top += LINE_HEIGHT;
    }
  }
  return { ...area, bottom: canvas.top };
}

// One that goes on beyond the chart ends in an arrow.
function drawWhisker(canvas, from, to, y, isCut) {
  const d = `M${from.toFixed(1)} ${y - 4}v8m0-4H${to.toFixed(1)}${isCut ? "m-4-4 4 4-4 4" : "m0-4v8"}`;
  canvas.add("path", { d, fill: "none", stroke: INK, "pointer-events": "none" });
}

// A line is {name, figure, tip, parts}, and may have `low` and `high`. A part is {value, paint},
// and may have a tip of its own. With `scaledApart`, each group's longest bar fills the width.
function drawBars(canvas, choices, allGroups, { legend = [], scaledApart = false } = {}) {
  const filled = allGroups.filter((group) => group.lines.length);
  if (!filled.length) return;
  const groups = pageOfGroups(choices, filled);
  const lengthOf = (line) => sum(column(line.parts, "value"));
  // One wild interval must not shrink every bar.
  const reachOf = (line) =>
    Math.min(Math.max(line.high || 0, lengthOf(line)), 1.5 * lengthOf(line));
  const longestOf = (some) => most(some.flatMap((group) => group.lines.map(reachOf)));
  canvas.legend(legend);
  const area = layOutLines(canvas, groups, (line) => line.figure);
  for (const group of groups) {
    const longest = longestOf(scaledApart ? [group] : groups) || 1;
    const x = (value) => area.left + (area.right - area.left) * Math.min(value / longest, 1);
    for (const line of group.lines) {
      let done = 0;
      for (const { value, paint, tip } of line.parts) {
        const width = Math.max(x(done + value) - x(done) - (line.parts.length > 1 ? 1 : 0), 0.5);
        canvas.add(
          "rect",
          { x: x(done), y: line.y - 7, width, height: 14, rx: 2, fill: paint },
          tip ?? line.tip,
        );
        done += value;
      }
      if (positive(line.low) && positive(line.high)) {
        drawWhisker(canvas, x(line.low), x(line.high), line.y, line.high > longest);
      }
      canvas.text(x(Math.max(done, line.high || 0)) + 8, line.y, line.figure, { style: "ink" });
    }
  }
}

// Plain bars of one key.
function barsOf(rows, key, nameOf, paintOf = () => colour(0)) {
  return rows
    .filter((row) => positive(row[key]))
    .map((row) => ({
      name: nameOf(row),
      figure: showCell(key, row[key]),
      parts: [{ value: row[key], paint: paintOf(row) }],
      tip: () => [nameOf(row), showCell(key, row[key])],
    }));
}

// A line is {name, figure, tip, paint, value, low, high}, and may have a `measured` ratio.
// `limit` is a ratio to mark beside 1.
function drawRatios(canvas, choices, allLines, { legend, title, limit }) {
  if (!allLines.length) return;
  const lines = choices.page(allLines, RATIOS_AT_A_TIME);
  canvas.legend(legend);
  const area = layOutLines(canvas, [{ lines }], (line) => line.figure);
  const ends = lines.flatMap((line) => [line.value, line.low, line.high, line.measured]);
  const x = logScale([1, limit, ...ends].filter(positive), 1.06, area.left, area.right);
  const names = [...canvas.root.children];
  drawXAxis(canvas, area, x, ratioTicks(x, 46), ratioTick, title);
  canvas.upright(x(1), area.top, area.bottom, INK, { opacity: 0.6 });
  if (limit) canvas.upright(x(limit), area.top, area.bottom, "var(--bad)", DASHED);
  canvas.root.append(...names);
  for (const { y, figure, tip, paint, value, low, high, measured } of lines) {
    if (positive(low) && high > low) {
      const box = { x: x(low), y: y - 5, width: x(high) - x(low), height: 10, rx: 5 };
      canvas.add("rect", { ...box, fill: paint, opacity: 0.28 }, tip);
    }
    if (positive(value)) canvas.mark("dot", x(value), y, paint, tip);
    if (positive(measured)) canvas.mark("diamond", x(measured), y, INK, tip);
    canvas.text(canvas.width, y, figure, { anchor: "end", style: "ink", tip });
  }
  canvas.top += 46;
}
