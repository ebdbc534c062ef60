// Rows are the flat objects of the report's JSON. A key may be missing, null or of any type.

const known = (value) => value !== null && value !== undefined && value !== "";
const positive = (value) => typeof value === "number" && value > 0;
const sum = (values) => values.reduce((a, b) => a + b, 0);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const geometricMean = (values) => Math.exp(sum(values.map(Math.log)) / values.length);
const ascending = (values) => [...values].sort((a, b) => a - b);
const median = (values) => ascending(values)[values.length >> 1];
const best = (items, score) => items.reduce((a, b) => (score(b) > score(a) ? b : a));

// `by` is a key or a function, here and below.
const getter = (by) => (typeof by === "function" ? by : (row) => row[by]);
const column = (rows, by) => rows.map(getter(by));
const distinct = (rows, by) => [...new Set(column(rows, by))].filter(known);

// A Map, in the order of first appearance.
function groupBy(rows, by) {
  const groups = new Map();
  const keyOf = getter(by);
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  return groups;
}

function varies(rows, by) {
  const keyOf = getter(by);
  return rows.some((row) => keyOf(row) !== keyOf(rows[0]));
}

const agree = (a, b, keys) => keys.every((key) => (a[key] ?? null) === (b[key] ?? null));

// Gives a function that drops from a list of words those that all of `lists` have.
function withoutShared(lists) {
  const counts = new Map();
  for (const words of lists) {
    for (const word of new Set(words)) counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  return (words) => words.filter((word) => counts.get(word) < lists.length);
}
