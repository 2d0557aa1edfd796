"use strict";
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9",
                 "#8c6d31", "#7b4fd0", "#888888", "#b2182b", "#a6b800", "#00a5a5"];
const WIDTH = 300, HEIGHT = 230, LEFT = 44, RIGHT = 14, TOP = 26, BOTTOM = 38;
const filter = document.getElementById("filter");

function matches(...texts) {
  const text = texts.join(" ").toLowerCase();
  return filter.value.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function add(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function roundTicks(low, high) {
  const rough = (high - low || Math.abs(high) || 1) / 4, unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough);
  const first = Math.floor(low / step), count = Math.max(Math.ceil(high / step) - first, 1);
  return Array.from({ length: count + 1 }, (_, i) => +((first + i) * step).toPrecision(6));
}

function drawPlot(holder, [title, xName, yName, series], colours) {
  const points = series.flatMap(([, own]) => own);
  if (!points.length) return;
  const svg = holder.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "svg"));
  svg.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  const xs = [...new Set(points.map(([x]) => x))].sort((a, b) => a - b);
  const xTicks = xName === "FPS" ? roundTicks(0, xs.at(-1)) : xs;
  const clamp = (y) => (yName === "ms" ? y : Math.min(Math.max(y, 0), 100));
  const ys = points.flatMap(([, y, spread]) => [clamp(y - spread), clamp(y + spread)]);
  const yTicks = roundTicks(yName === "ms" ? 0 : Math.min(...ys), Math.max(...ys));
  const share = (v, ticks) => (ticks.length > 1 ? (v - ticks[0]) / (ticks.at(-1) - ticks[0]) : 0.5);
  const across = (x) => LEFT + share(x, xTicks) * (WIDTH - LEFT - RIGHT);
  const down = (y) => HEIGHT - BOTTOM - share(clamp(y), yTicks) * (HEIGHT - TOP - BOTTOM);
  const centred = { "text-anchor": "middle" };

  add(svg, "text", { x: LEFT, y: 14, class: "title" }, title);
  add(svg, "text", { x: (LEFT + WIDTH) / 2, y: HEIGHT - 6, ...centred }, xName);
  add(svg, "text", { transform: `translate(10 ${HEIGHT / 2}) rotate(-90)`, ...centred }, yName);
  for (const x of xTicks) add(svg, "text", { x: across(x), y: HEIGHT - BOTTOM + 15, ...centred }, x);
  for (const y of yTicks) {
    add(svg, "path", { d: `M${LEFT},${down(y)}H${WIDTH - RIGHT}`, class: "grid" });
    add(svg, "text", { x: LEFT - 6, y: down(y) + 4, "text-anchor": "end" }, y);
  }
  for (const [name, own] of series) {
    const group = add(svg, "g", { stroke: colours.get(name), fill: colours.get(name) });
    add(group, "polyline", { points: own.map(([x, y]) => [across(x), down(y)]).join(" "), fill: "none" });
    for (const [x, y, spread] of own) {
      add(group, "path", { d: `M${across(x)},${down(y - spread)}V${down(y + spread)}`, opacity: 0.5 });
      add(add(group, "circle", { cx: across(x), cy: down(y), r: 3 }), "title", {}, `${name}: ${y} at ${x}`);
    }
  }
}

// Only as many series as there are colours: the best ones that the filter leaves.
function drawPlots(section) {
  const plots = JSON.parse(section.querySelector("script").textContent);
  const heading = section.querySelector("h2").textContent;
  const names = [...new Set(plots.flatMap((plot) => plot[3].map(([name]) => name)))];
  const wanted = names.filter((name) => matches(heading, name));
  const shown = (wanted.length ? wanted : names).slice(0, COLOURS.length);
  const colours = new Map(shown.map((name, i) => [name, COLOURS[i]]));
  const [holder, legend] = section.querySelectorAll(".plots, .legend");
  holder.replaceChildren();
  legend.replaceChildren();
  for (const [title, x, y, series] of plots) {
    drawPlot(holder, [title, x, y, series.filter(([name]) => colours.has(name))], colours);
  }
  for (const [name, colour] of colours) add(legend, "span", { style: `--colour: ${colour}` }, name);
}

function applyFilter() {
  for (const section of document.querySelectorAll("section")) {
    const heading = section.querySelector("h2").textContent;
    for (const sheet of section.querySelectorAll(".sheet")) {
      const caption = section.matches(".quoted") ? sheet.querySelector("caption").textContent.split(". Source")[0] : "";
      for (const row of sheet.querySelectorAll("tbody tr")) {
        row.hidden = !matches(heading, caption, ...[...row.querySelectorAll(".text")].map((c) => c.textContent));
      }
      sheet.hidden = !sheet.querySelector("tbody tr:not([hidden])");
    }
    section.hidden = !section.querySelector(".sheet:not([hidden])");
    if (!section.hidden && !section.matches(".quoted")) drawPlots(section);
  }
}

function sortBy(header) {
  const textual = header.matches(".text"), body = header.closest("table").tBodies[0];
  const sign = header.ariaSort ? (header.ariaSort === "ascending" ? -1 : 1) : textual ? 1 : -1;
  for (const each of header.parentNode.children) each.ariaSort = null;
  header.ariaSort = sign > 0 ? "ascending" : "descending";
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    if (textual) return sign * a.textContent.localeCompare(b.textContent);
    const [x, y] = [a.dataset.value, b.dataset.value];
    return x === undefined || y === undefined ? (x === undefined) - (y === undefined) : sign * (x - y);
  });
  body.append(...rows);
}

filter.addEventListener("input", applyFilter);
document.addEventListener("click", ({ target }) => target.closest("th") && sortBy(target.closest("th")));
applyFilter();
