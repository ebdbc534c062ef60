// Building the page. Text only ever enters it as text nodes, so no name can become markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (known(value)) node.setAttribute(name, value);
  }
  for (const child of children.flat().filter((each) => known(each) && each !== false)) {
    node.append(child instanceof Node ? child : visible(child));
  }
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// From a mark to a function that gives its lines.
const tips = new WeakMap();

function showTip(event) {
  const tip = document.getElementById("tip");
  const lines = tips.get(event.target)?.();
  tip.hidden = !lines;
  if (!lines) return;
  tip.textContent = lines.filter(Boolean).map(visible).join("\n");
  const above = event.clientY - tip.offsetHeight - 12;
  const left = Math.min(event.clientX + 12, document.body.clientWidth - tip.offsetWidth - 8);
  tip.style.left = `${Math.max(left, 4)}px`;
  tip.style.top = `${above > 0 ? above : event.clientY + 18}px`;
}

function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

const PAINT = ["fill", "stroke", "stroke-width", "stroke-linejoin", "paint-order", "font-weight"];

// A chart that needs no style sheet, under its title, in the colours that it has now.
function standAlone(chart, title, subtitle) {
  const copy = chart.cloneNode(true);
  const originals = chart.querySelectorAll("*");
  copy.querySelectorAll("*").forEach((node, index) => {
    const style = getComputedStyle(originals[index]);
    for (const name of PAINT) node.setAttribute(name, style.getPropertyValue(name));
    node.removeAttribute("class");
  });
  const style = getComputedStyle(chart);
  const colour = (name) => style.getPropertyValue(name).trim();
  const width = chart.viewBox.baseVal.width + 32;
  const height = chart.viewBox.baseVal.height + 80;
  const font = { "font-family": style.fontFamily, "font-size": 12 };
  const file = svg(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}`, ...font },
    svg("rect", { width, height, fill: colour("--card") }),
    svg(
      "text",
      { x: 16, y: 28, "font-size": 16, "font-weight": 600, fill: colour("--ink") },
      title,
    ),
    svg("text", { x: 16, y: 47, fill: colour("--soft") }, clip(subtitle, width - 32)),
    svg("g", { transform: "translate(16 64)" }, [...copy.children]),
  );
  return new XMLSerializer().serializeToString(file);
}

// The menus of one chart. `first` is the value to start with. A choice of one shows no menu.
class Choices {
  constructor(onChange) {
    this.element = html("span", { class: "controls" });
    this.picked = new Map();
    this.onChange = onChange;
  }

  // Starts a drawing, which then asks for its choices in turn.
  reset() {
    this.menus = [];
    this.words = [];
  }

  pick(name, options, first) {
    const wanted = [this.picked.get(name), first, options[0]].find((each) =>
      options.includes(each),
    );
    if (options.length < 2) return wanted;
    const onchange = (event) => {
      this.picked.set(name, options[event.target.selectedIndex]);
      this.onChange();
      [...this.element.children].find((menu) => menu.dataset.name === name)?.control.focus();
    };
    const menu = html(
      "select",
      { onchange },
      options.map((each) => html("option", {}, each ?? "none")),
    );
    menu.selectedIndex = options.indexOf(wanted);
    this.menus.push(html("label", { "data-name": name }, name, menu));
    this.words.push(`${name}: ${wanted}`);
    return wanted;
  }

  narrow(rows, name, by, first) {
    const groups = groupBy(rows, by);
    return groups.get(this.pick(name, [...groups.keys()], first)) ?? [];
  }

  // At most `size` of the items at a time.
  page(items, size) {
    const starts = Array.from({ length: Math.ceil(items.length / size) }, (_, page) => page * size);
    const names = starts.map((start) => `${start + 1} to ${Math.min(start + size, items.length)}`);
    const start = starts[names.indexOf(this.pick(`Of ${items.length}`, names))];
    return items.slice(start, start + size);
  }
}

// A card whose chart is drawn by draw(canvas, choices), anew for each width and each choice.
function figure(title, caption, draw) {
  const holder = html("div", { class: "chart" });
  const choices = new Choices(() => card.redraw());
  const save = () => {
    const subject = card.closest(".part").querySelector(".subject").textContent;
    const text = standAlone(holder.firstChild, title, [subject, ...choices.words].join(" · "));
    download(`${title.toLowerCase().replace(/\W+/g, "-")}.svg`, "image/svg+xml", text);
  };
  const card = html(
    "figure",
    { class: "card" },
    html(
      "header",
      {},
      html("h3", {}, title),
      choices.element,
      html("button", { class: "screen", onclick: save }, "Save SVG"),
    ),
    html("p", { class: "caption" }, caption),
    holder,
  );
  card.redraw = (width = holder.clientWidth) => {
    const canvas = new Canvas(Math.max(width, 260));
    choices.reset();
    draw(canvas, choices);
    choices.element.replaceChildren(...choices.menus);
    holder.replaceChildren(canvas.finish(title));
  };
  return card;
}
