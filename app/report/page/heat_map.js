// A figure over two of a sweep's sizes.

const MOST_CELLS_ALONG = 48;

// Each size is {name, by}. Gives the two to draw and the others that vary, or null unless the rows
// fill a good part of such a grid.
function gridOf(rows, sizes) {
  const varied = sizes
    .map((size) => ({ ...size, count: distinct(rows, size.by).length }))
    .filter((size) => size.count > 1);
  const longest = [...varied].sort((a, b) => b.count - a.count).slice(0, 2);
  const [across, down] = varied.filter((size) => longest.includes(size));
  if (!down) return null;
  const cells = distinct(rows, (row) => `${getter(across.by)(row)} ${getter(down.by)(row)}`).length;
  const room = Math.min(across.count, MOST_CELLS_ALONG) * Math.min(down.count, MOST_CELLS_ALONG);
  return cells > 0.4 * room
    ? { across, down, others: varied.filter((size) => !longest.includes(size)) }
    : null;
}

// Neighbours share a cell where there are too many.
function binsOf(rows, size, limit) {
  const found = distinct(rows, size.by);
  const values = found.every((value) => typeof value === "number") ? ascending(found) : found;
  const each = Math.ceil(values.length / limit);
  const indexOf = new Map(values.map((value, index) => [value, Math.floor(index / each)]));
  return {
    names: values
      .filter((_, index) => index % each === 0)
      .map((value) => `${value}${each > 1 ? "…" : ""}`),
    indexOf: (row) => indexOf.get(getter(size.by)(row)),
  };
}

// Speedups diverge from 1, and anything else grows from its least.
function shadesOf(values, isRatio) {
  const low = least(values),
    high = most(values);
  const reach = Math.max(Math.abs(Math.log(low)), Math.abs(Math.log(high)), Math.log(1.5));
  const shade = (value) => {
    const strength = isRatio
      ? Math.abs(Math.log(value)) / reach
      : (value - low) / (high - low || 1);
    const fill = !isRatio ? colour(0) : value >= 1 ? "var(--good)" : "var(--bad)";
    return { fill, "fill-opacity": 0.06 + 0.62 * strength };
  };
  return Object.assign(shade, { low, high });
}

function drawShadeKey(canvas, shade, format) {
  const steps = 12,
    left = widthOf(format(shade.low)) + 8;
  canvas.text(0, canvas.top + 8, format(shade.low), { style: "ink" });
  for (let step = 0; step < steps; step++) {
    const value = shade.low + ((shade.high - shade.low) * step) / (steps - 1);
    canvas.add("rect", {
      x: left + 10 * step,
      y: canvas.top + 2,
      width: 10,
      height: 12,
      ...shade(value),
    });
  }
  canvas.text(left + 10 * steps + 8, canvas.top + 8, format(shade.high), { style: "ink" });
  canvas.top += 28;
}

function drawHeatMap(canvas, choices, allRows, grid, key) {
  const narrowed = grid.others.reduce(
    (some, size) => choices.narrow(some, size.name, size.by),
    allRows,
  );
  const rows = narrowed.filter((row) => positive(row[key]));
  if (!rows.length) return;
  const format = (value) => showCell(key, value);
  const across = binsOf(rows, grid.across, MOST_CELLS_ALONG),
    down = binsOf(rows, grid.down, MOST_CELLS_ALONG);
  const cells = [
    ...groupBy(rows, (row) => `${across.indexOf(row)} ${down.indexOf(row)}`).values(),
  ].map((members) => ({ members, value: geometricMean(column(members, key)) }));
  const shade = shadesOf(column(cells, "value"), aboutKey(key).unit === "SPEEDUP");
  drawShadeKey(canvas, shade, format);
  const left = Math.min(
    most([grid.down.name, ...down.names].map(widthOf)) + 12,
    canvas.width * 0.36,
  );
  const width = (canvas.width - left) / across.names.length,
    height = down.names.length > 16 ? 16 : 28;
  const top = canvas.top + 18,
    bottom = top + height * down.names.length;
  const hasRoom = width > most(cells.map((cell) => widthOf(format(cell.value)))) + 4;
  canvas.text(left - 10, top - 10, grid.down.name, { anchor: "end", style: "strong" });
  down.names.forEach((name, index) =>
    canvas.text(left - 10, top + (index + 0.5) * height, clip(name, left - 10), { anchor: "end" }),
  );
  const stride = Math.ceil((most(across.names.map(widthOf)) + 10) / width);
  across.names.forEach((name, index) => {
    const x = left + (index + 0.5) * width;
    if (index % stride === 0 && x + widthOf(name) / 2 <= canvas.width) {
      canvas.text(x, bottom + 12, name, { anchor: "middle" });
    }
  });
  canvas.text((left + canvas.width) / 2, bottom + 32, grid.across.name, {
    anchor: "middle",
    style: "strong",
  });
  for (const { members, value } of cells) {
    const [i, j] = [across.indexOf(members[0]), down.indexOf(members[0])];
    const tip = () => [
      `${grid.down.name} ${down.names[j]}, ${grid.across.name} ${across.names[i]}`,
      format(value) + (members.length > 1 ? `, the mean of ${members.length}` : ""),
    ];
    const box = {
      x: left + i * width,
      y: top + j * height,
      width: width - 1.5,
      height: height - 1.5,
    };
    const isUnclear = members.every((row) => row.isUnclear);
    canvas.add("rect", { ...box, rx: 2, ...shade(value), ...(isUnclear && { fill: PLAIN }) }, tip);
    if (hasRoom) {
      canvas.text(box.x + box.width / 2, box.y + box.height / 2, format(value), {
        anchor: "middle",
        style: "ink",
        tip,
      });
    }
  }
  canvas.top = bottom + 42;
}

const SHAPE_SIZES = ["M", "K", "N", "cols", "rows"].map((name) => ({ name, by: name }));
const layerOf = (row) => row.name ?? `K ${row.K}, N ${row.N}`;

// Named layers are one size, and their K and N none.
function layerGrid(rows) {
  const named = [
    { name: "M", by: (row) => row.tokens ?? row.M },
    { name: "Layer", by: layerOf },
  ];
  return gridOf(rows, known(rows[0].name) ? named : SHAPE_SIZES);
}
