// The rows as a table that sorts and filters. It builds only the rows that it shows.

const ROWS_AT_A_TIME = 200;

// On the terminal, these columns have a unit or a group above them, which tables here do not.
const FULL_HEADINGS = new Map(
  Object.entries({
    bytes_per_s: "bandwidth",
    lookups_per_s: "lookups",
    flops_per_s: "arithmetic",
    ops_per_s: "arithmetic",
    sqnr_db: "SQNR",
    expected_bf16_s: "expected bf16",
    expected_low_s: "expected low",
    expected_speedup: "expected speedup",
    expected_selective_speedup: "only where it pays",
    weight_bytes_selective: "weights then",
    b_bf16_e2e_s: "measured bf16",
    b_fp8_e2e_s: "measured low",
    b_fp8_e2e_spdp: "measured speedup",
    hitters: "heavy hitters",
  }),
);
const FOOTNOTED = ["notes", "reason", "source"];
const collator = new Intl.Collator("en", { numeric: true });

// What is unknown comes last in either direction.
function sortedBy(rows, key, direction) {
  const order = (a, b) =>
    typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b);
  return [...rows].sort(
    (a, b) =>
      known(b[key]) - known(a[key]) || (known(a[key]) ? direction * order(a[key], b[key]) : 0),
  );
}

// `wanted` is keys separated by spaces. One that ends in ? is shown only if it varies.
function columnsOf(rows, wanted) {
  return wanted
    .split(/\s+/)
    .filter((word) => !word.endsWith("?") || distinct(rows, word.slice(0, -1)).length > 1)
    .map((word) => word.replace("?", ""))
    .filter((key) => rows.some((row) => known(row[key])));
}

class Table {
  constructor(title, rows, wanted) {
    Object.assign(this, { rows, usualKeys: columnsOf(rows, wanted), limit: ROWS_AT_A_TIME });
    const update = () => this.update();
    this.filter = html("input", {
      type: "search",
      class: "screen",
      placeholder: "Filter",
      "aria-label": "Filter",
      oninput: update,
    });
    this.everyColumn = html("input", { type: "checkbox", onchange: update });
    this.table = html("table");
    this.footnotes = html("ol", { class: "caption" });
    this.status = html("p", { class: "caption", role: "status" });
    this.more = html(
      "button",
      { class: "screen", onclick: () => this.update((this.limit *= 3)) },
      "Show more",
    );
    this.element = html(
      "section",
      { class: "card" },
      html(
        "header",
        {},
        html("h3", {}, title),
        rows.length > 8 && this.filter,
        html("label", { class: "screen" }, this.everyColumn, " Every column"),
      ),
      html("div", { class: "scroller", tabindex: 0 }, this.table),
      html("footer", {}, this.status, this.more),
      this.footnotes,
    );
    this.update();
  }

  sortBy(key) {
    this.direction = this.sortKey === key ? -this.direction : 1;
    this.sortKey = key;
    this.update();
    this.table.querySelector("[aria-sort] button").focus({ preventScroll: true });
  }

  matchingRows() {
    const words = this.filter.value.toLowerCase().split(" ").filter(Boolean);
    const matches = (row) => {
      const text = [row.workload, ...this.usualKeys.map((key) => row[key])]
        .filter((value) => typeof value === "string" || Number.isInteger(value))
        .join(" ")
        .toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const rows = words.length ? this.rows.filter(matches) : this.rows;
    return this.sortKey ? sortedBy(rows, this.sortKey, this.direction) : rows;
  }

  styleOf(key) {
    if (FOOTNOTED.includes(key)) return "marks";
    return typeof this.rows.find((row) => known(row[key]))[key] === "number" ? "number" : "name";
  }

  heading(key, style) {
    const order = key !== this.sortKey ? null : this.direction > 0 ? "ascending" : "descending";
    const { heading, meaning } = aboutKey(key);
    const text = this.everyColumn.checked ? key : (FULL_HEADINGS.get(key) ?? heading);
    const title = meaning ? `${key}: ${meaning.replaceAll("`", "")}` : key;
    return html(
      "th",
      { class: style, "aria-sort": order },
      html("button", { title, onclick: () => this.sortBy(key) }, text),
    );
  }

  update() {
    const usesAll = this.everyColumn.checked || !this.usualKeys.length;
    const keys = usesAll
      ? columnsOf(this.rows, Object.keys(this.rows[0]).join(" "))
      : this.usualKeys;
    const styles = keys.map((key) => this.styleOf(key));
    const rows = this.matchingRows(),
      shown = rows.slice(0, this.limit);
    const notes = [
      ...new Set(
        shown.flatMap((row) =>
          keys.filter((key) => FOOTNOTED.includes(key)).flatMap((key) => notesIn(row[key])),
        ),
      ),
    ];
    const cell = (row) => (key, index) => {
      if (FOOTNOTED.includes(key)) {
        const marks = ascending(notesIn(row[key]).map((note) => notes.indexOf(note) + 1));
        const node = html("td", { class: styles[index] }, marks.join(" "));
        tips.set(node, () => marks.length > 0 && notesIn(row[key]));
        return node;
      }
      const tone = key === "verdict" || key === "change" ? TONES.get(row[key]) : null;
      return html("td", { class: tone ?? styles[index] }, showCell(key, row[key]));
    };
    this.table.replaceChildren(
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          keys.map((key, index) => this.heading(key, styles[index])),
        ),
      ),
      html(
        "tbody",
        {},
        shown.map((row) => html("tr", {}, keys.map(cell(row)))),
      ),
    );
    this.footnotes.replaceChildren(...notes.map((note) => html("li", {}, note)));
    this.more.hidden = shown.length === rows.length;
    this.status.textContent = `${this.more.hidden ? "" : `The first ${shown.length} of `}${count(rows.length, "row")}`;
  }
}
