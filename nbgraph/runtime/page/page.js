"use strict";

const facts = JSON.parse(document.getElementById("facts").textContent);
const byId = (id) => document.getElementById(id);
const chart = byId("chart");
const MARGIN = { left: 68, top: 18, bottom: 20 };
const STRIP = { height: 28, gap: 12 };
const LISTED_LINES = 5;
const LISTED_STEPS = 4;

let stage; // the one on show
let view; // the rows and the bytes that the chart shows
let scale; // from those to pixels and back
let pinned = null; // the tile to whose steps the table is narrowed
let markedRows = [];

// Words

/** A string among the children becomes a text node, and that is the only way in for a name. */
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS(chart.namespaceURI, tag), attributes, children);

function inUnits(amount, factor, units) {
  const power = units.findLastIndex((_, at) => !at || amount >= factor ** at);
  return `${+(amount / factor ** power).toPrecision(power || amount < 1000 ? 3 : 4)} ${units[power]}`;
}
const bytes = (amount) => inUnits(amount, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const duration = (nanoseconds) => inUnits(nanoseconds, 1000, ["ns", "\u00b5s", "ms", "s"]);
const whole = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const isTile = (entry) => typeof entry === "number";

// The chart

/** Multiples of a step that is a power of `base`, or twice or five times a power of ten. */
function ticks(low, high, most, base) {
  const power = base ** Math.ceil(Math.log(Math.max(1, (high - low) / most)) / Math.log(base));
  const finer = base === 10 ? [power / 5, power / 2] : [];
  const step = finer.find((each) => each >= 1 && (high - low) / each <= most) ?? power;
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

function measure() {
  const { width, height } = chart.getBoundingClientRect();
  const base = height - MARGIN.bottom;
  const floor = base - stage.strips.length * (STRIP.height + STRIP.gap);
  const across = (width - MARGIN.left) / (view.end - view.start);
  const up = (floor - MARGIN.top) / (view.high - view.low);
  const within = (value, low, high) => Math.min(Math.max(value, low), high);
  scale = {
    width, base, floor,
    x: (row) => MARGIN.left + (within(row, view.start, view.end) - view.start) * across,
    y: (offset) => floor - (within(offset, view.low, view.high) - view.low) * up,
    row: (x) => within(view.start + (x - MARGIN.left) / across, view.start, view.end),
    offset: (y) => within(view.low + (floor - y) / up, view.low, view.high),
  };
}

/** Whatever is in view gets a pixel at least. */
function box(left, right, top, bottom) {
  return { x: left, y: top, width: Math.max(1, right - left), height: Math.max(1, bottom - top) };
}
const boxOf = (tile) => box(scale.x(tile.start), scale.x(tile.end), scale.y(tile.offset + tile.nbytes), scale.y(tile.offset));
const isInView = (tile) =>
  tile.end > view.start && tile.start < view.end && tile.offset + tile.nbytes > view.low && tile.offset < view.high;
const level = (offset, kind) =>
  svg("line", { class: kind, x1: MARGIN.left, x2: scale.width, y1: scale.y(offset), y2: scale.y(offset) });
const caption = (x, y, anchor, text, kind = "") => svg("text", { x, y, "text-anchor": anchor, class: kind }, text);

function* drawTile(tile) {
  const { x, y, width, height } = boxOf(tile);
  const thin = Math.min(width, height) < 4 ? "thin" : "";
  yield svg("rect", { class: `tile ${tile.style} ${thin}`, "data-tile": tile.number, x, y, width, height, rx: thin ? 0 : 3 });
  const room = Math.floor((width - 8) / 6.7);
  if (tile.role === "body" || room < 5) return;
  const texts = [tile.name.length > room ? `${tile.name.slice(0, room - 1)}\u2026` : tile.name, bytes(tile.nbytes)]
    .filter((text) => text.length <= room).slice(0, Math.floor(height / 14));
  for (const [at, text] of texts.entries()) {
    yield caption(x + width / 2, y + height / 2 + 4 + 14 * at - 7 * (texts.length - 1), "middle", text, "name");
  }
}

function* drawArena() {
  for (const offset of ticks(view.low, view.high, (scale.floor - MARGIN.top) / 30, 2)) {
    yield level(offset, "grid");
    const label = view.high - view.low < view.high / 16 ? whole(offset) : bytes(offset);
    yield caption(MARGIN.left - 6, scale.y(offset) + 4, "end", label);
  }
  for (const tile of stage.tiles.filter(isInView)) yield* drawTile(tile);
  for (const [name, low, high] of stage.parts.length > 1 ? stage.parts : []) {
    if (high <= view.low || low >= view.high) continue;
    if (low > view.low) yield level(low, "part");
    yield caption(scale.width - 5, scale.y(low) - 5, "end", name, "over");
  }
  if (view.low <= stage.lower_bound && stage.lower_bound <= view.high) {
    yield level(stage.lower_bound, "bound");
    yield caption(scale.width, scale.y(stage.lower_bound) - 5, "end", `lower bound ${bytes(stage.lower_bound)}`, "bound");
  }
}

/** A bar for each step, scaled to the highest in view. */
function* drawStrip({ name, kind, amounts, unit }, position) {
  const bottom = scale.floor + (position + 1) * (STRIP.height + STRIP.gap);
  const shown = amounts.slice(view.start, view.end);
  const [most, pitch] = [largest(shown), (scale.width - MARGIN.left) / shown.length];
  const gap = pitch < 4 ? 0 : 1;
  const bars = shown.map((amount, at) => {
    const height = amount && Math.max(1, (STRIP.height * amount) / most);
    return `M${scale.x(view.start + at) + gap} ${bottom}v${-height}h${Math.max(1, pitch - 2 * gap)}v${height}z`;
  });
  yield svg("path", { class: `bars ${kind}`, d: bars.join("") });
  yield caption(MARGIN.left - 6, bottom - 14, "end", name, "axis");
  yield caption(MARGIN.left - 6, bottom - 1, "end", `\u2264${unit(most)}`);
}

function* drawSteps() {
  yield caption(MARGIN.left - 6, scale.base + 14, "end", "step", "axis");
  const room = 16 + 7 * largest(stage.rows.map((row) => row.label.length));
  for (const at of ticks(view.start, view.end - 1, (scale.width - MARGIN.left) / room, 10)) {
    if (scale.x(at + 0.5) + room / 2 <= scale.width) yield caption(scale.x(at + 0.5), scale.base + 14, "middle", stage.rows[at].label);
  }
}

function draw() {
  chart.replaceChildren();
  if (!stage.strips.length) return;
  measure();
  fill(chart, {}, [
    stage.arena && svg("rect", { class: "floor", ...box(MARGIN.left, scale.width, MARGIN.top, scale.floor) }),
    svg("g", { id: "columns" }),
    stage.arena && [...drawArena()],
    ...stage.strips.map((strip, position) => [...drawStrip(strip, position)]),
    [...drawSteps()],
    svg("g", { id: "marks" }),
  ]);
  point(null);
}

function zoom(to) {
  view = to ?? { start: 0, end: stage.rows.length, low: 0, high: stage.arena || 1 };
  byId("whole").hidden = !to;
  draw();
}

// The table

function sourceLine([operators, place, text]) {
  const names = operators.map(([name, count]) => (count > 1 ? `${name}\u00d7${count}` : name)).join(" ");
  const source = place && html("span", { class: "source", title: text }, html("span", { class: "place" }, place), ` ${text}`);
  return html("div", { class: "line" }, html("span", { class: "operators" }, names), source);
}

function chip(entry, withType) {
  if (!isTile(entry)) return html("span", { class: "chip" }, entry);
  const tile = stage.tiles[entry];
  return html("button", { class: `chip ${tile.style}`, "data-tile": entry }, withType ? `${tile.name} ${tile.type}` : tile.name);
}

function tableRow(row, longest) {
  const [lines, more] = [row.lines.slice(0, LISTED_LINES), row.lines.slice(LISTED_LINES)];
  const summary = html("summary", {}, counted(more.length, "more line"));
  return html("tr", { "data-row": row.number },
    html("td", { style: `padding-left: ${18 + 10 * row.depth}px` },
      html("b", {}, row.label), html("span", { class: `kind ${row.kind}` }, row.kind),
      row.remarks.map((remark) => html("div", { class: "remark" }, remark))),
    html("td", {}, lines.map(sourceLine), more.length && html("details", {}, summary, more.map(sourceLine))),
    html("td", {}, row.reads.map((entry) => chip(entry, false))),
    html("td", {}, row.writes.map((entry) => chip(entry, true))),
    html("td", { class: "time" },
      row.timing && [duration(row.mean), html("div", { class: "share", style: `width: ${(100 * row.mean) / longest}%` })]));
}

function list() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const candidates = pinned ? stage.rows.filter((row) => [...row.writes, ...row.reads].includes(pinned.number)) : stage.rows;
  const rows = candidates.filter((row) => words.every((word) => row.text.includes(word)));
  if (byId("order").ariaPressed === "true") rows.sort((a, b) => b.mean - a.mean);
  byId("rows").replaceChildren();
  fill(byId("rows"), {}, rows.map((row) => row.element));
  byId("count").textContent = rows.length < stage.rows.length ? `${whole(rows.length)} of ${counted(stage.rows.length, "row")}` : "";
  byId("pinned").hidden = !pinned;
  byId("pinned").textContent = pinned ? `Steps that use ${pinned.name} \u00d7` : "";
}

function pin(tile) {
  pinned = tile;
  list();
  point(null);
}

// Pointing

function* describeSteps(heading, kind, rows) {
  if (rows.length) yield html("h2", { class: kind }, heading);
  const sources = rows.slice(0, LISTED_STEPS).map((row) => row.lines.at(-1)?.slice(1).join(" ").trim());
  for (const [at, source] of sources.entries()) {
    yield html("div", {}, `step ${rows[at].label} `, html("b", {}, rows[at].name));
    if (source && source !== sources[at + 1]) yield html("div", { class: "source" }, source);
  }
  if (rows.length > LISTED_STEPS) yield html("div", {}, `and ${counted(rows.length - LISTED_STEPS, "more step")}: click to list them`);
}

function* describeTile(tile) {
  yield html("div", {}, html("b", {}, tile.name), html("span", { class: "type" }, ` ${tile.type}`));
  yield html("div", { class: "type" }, `${whole(tile.nbytes)} bytes at offset ${whole(tile.offset)}`);
  yield* describeSteps(tile.role === "in place" ? "written in place by" : "written by", "writes", tile.writes);
  yield* describeSteps("read by", "reads", tile.reads);
}

function* describeRow(row) {
  yield html("div", {}, `step ${row.label} `, html("b", {}, row.name));
  if (stage.arena) yield html("div", { class: "type" }, `${bytes(stage.live[row.number])} in use`);
  if (row.timing) {
    const share = ((100 * row.mean) / stage.total).toFixed(1);
    yield html("div", {}, `${duration(row.mean)}, ${share}% of the time, over ${counted(row.timing[0], "call")}`);
  }
}

function tell(lines, x, y) {
  const tip = byId("tip");
  tip.replaceChildren(...lines);
  tip.hidden = false;
  const beside = (at, size, room) => Math.max(4, at + 16 + size < room ? at + 16 : at - 16 - size);
  tip.style.left = `${beside(x, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(y, tip.offsetHeight, innerHeight)}px`;
}

/** Marks a tile and its steps, or a step and its tiles, in the chart and in the table. */
function point(tile, row) {
  byId("tip").hidden = true;
  if (!tile && !row) tile = pinned;
  const both = (of) => ["reads", "writes"].flatMap((kind) => (of?.[kind] ?? []).map((each) => [each, kind]));
  const rows = row ? [[row, "chosen"]] : both(tile);
  const tiles = tile ? [[tile, "chosen"]] : both(row).filter(([at]) => isTile(at)).map(([at, kind]) => [stage.tiles[at], kind]);
  for (const [each] of markedRows) each.element.className = "";
  for (const [each, kind] of (markedRows = rows)) each.element.className = kind;
  const visible = rows.filter(([{ number }]) => view.start <= number && number < view.end);
  byId("columns")?.replaceChildren(...visible.map(([{ number }, kind]) =>
    svg("rect", { class: kind, ...box(scale.x(number), scale.x(number + 1), MARGIN.top, scale.base + MARGIN.bottom) })));
  const outlines = tiles.filter(([each]) => isInView(each)).map(([each, kind]) =>
    svg("rect", { class: `outline ${kind}`, rx: 2, ...boxOf(each) }));
  const dots = (tile && isInView(tile) ? visible : []).map(([{ number }, kind]) =>
    svg("circle", { class: kind, r: 4.5, cx: scale.x(number + 0.5), cy: boxOf(tile).y }));
  byId("marks")?.replaceChildren(...outlines, ...dots);
}

const tileAt = (event) => stage.tiles[event.target.closest("[data-tile]")?.dataset.tile];
function placeOf(event) {
  const { left, top } = chart.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}
const rowUnder = (event) => stage.rows[Math.min(view.end - 1, Math.floor(scale.row(placeOf(event).x)))];

function hover(event, row) {
  const tile = tileAt(event);
  point(tile, tile ? null : row);
  const corner = event.target.getBoundingClientRect(); // for the keyboard's focus, which has no place
  const [x, y] = [event.clientX ?? corner.right, event.clientY ?? corner.top];
  const underArena = () => Math.max(y, chart.getBoundingClientRect().top + scale.floor - 10); // which it must not hide
  if (chart.contains(event.target)) tell(tile ? describeTile(tile) : describeRow(row), x, underArena());
  else if (tile) tell(describeTile(tile), x, y);
}

let drag = null;
const sorted = (a, b) => (a < b ? [a, b] : [b, a]);

chart.onpointerdown = (event) => {
  if (event.button) return;
  drag = { from: placeOf(event), tile: tileAt(event), brush: null };
  chart.setPointerCapture(event.pointerId);
};
chart.onpointermove = (event) => {
  if (!drag) return hover(event, rowUnder(event));
  const to = placeOf(event);
  if (!drag.brush && Math.hypot(to.x - drag.from.x, to.y - drag.from.y) < 6) return;
  point(null);
  // A flat drag chooses steps alone.
  const isFlat = Math.abs(to.y - drag.from.y) < 8 || drag.from.y > scale.floor;
  drag.area = [...sorted(drag.from.x, to.x), ...(isFlat ? [MARGIN.top, scale.floor] : sorted(drag.from.y, to.y))];
  drag.brush ??= chart.appendChild(svg("rect", { class: "brush" }));
  fill(drag.brush, box(...drag.area), []);
};
chart.onpointerup = (event) => {
  if (drag?.brush) {
    const [left, right, top, bottom] = drag.area;
    const start = Math.min(view.end - 1, Math.floor(scale.row(left)));
    const low = Math.min(view.high - 1, Math.floor(scale.offset(bottom)));
    zoom({ start, end: Math.max(start + 1, Math.ceil(scale.row(right))), low, high: Math.max(low + 1, Math.ceil(scale.offset(top))) });
  } else if (drag) {
    pin(drag.tile && drag.tile !== pinned ? drag.tile : null);
    if (!pinned) rowUnder(event).element.scrollIntoView({ block: "center", container: "nearest" });
  }
  drag = null;
};
chart.onpointercancel = () => { drag = null; draw(); };
chart.onpointerleave = byId("rows").onpointerleave = () => point(null);
for (const name of ["pointermove", "focusin"]) {
  byId("rows").addEventListener(name, (event) => hover(event, stage.rows[event.target.closest("tr")?.dataset.row]));
}
byId("rows").onclick = (event) => { if (tileAt(event)) pin(tileAt(event)); };
byId("pinned").onclick = () => pin(null);
byId("whole").onclick = () => zoom(null);
byId("search").oninput = list;
byId("order").onclick = ({ target }) => { target.ariaPressed = target.ariaPressed !== "true"; list(); };
onkeydown = ({ key }) => { if (key === "Escape") { zoom(null); pin(null); } };

// Stages

function link({ rows, tiles, live, arena }) {
  tiles.forEach((tile, number) => Object.assign(tile, { number, style: tile.role.replace(" ", "-"), reads: [], writes: [] }));
  rows.forEach((row, number) => {
    Object.assign(row, { number, mean: row.timing ? row.timing[1] / row.timing[0] : 0 });
    for (const kind of ["reads", "writes"]) for (const at of row[kind].filter(isTile)) tiles[at][kind].push(row);
  });
  const longest = largest(rows.map((row) => row.mean));
  for (const row of rows) {
    row.element = tableRow(row, longest);
    row.text = row.element.textContent.toLowerCase();
  }
  const strips = [
    arena && { name: "in use", kind: "live", amounts: live, unit: bytes },
    longest && { name: "time", kind: "times", amounts: rows.map((row) => row.mean), unit: duration },
  ];
  return { strips: strips.filter(Boolean), total: rows.reduce((sum, row) => sum + row.mean, 0) };
}

function figures() {
  const excess = stage.arena > stage.lower_bound ? `, ${((100 * stage.arena) / stage.lower_bound - 100).toFixed(1)}% over` : "";
  const sized = (name, amount, more = "") => [name, bytes(amount) + more, counted(amount, "byte")];
  return [
    ["steps", whole(stage.rows.filter((row) => !row.depth).length)],
    sized("arena", stage.arena, excess), sized("lower bound", stage.lower_bound), sized("with no reuse", stage.unshared),
    ...(stage.total ? [["time", duration(stage.total), "the sum of the steps' means"]] : []),
  ].map(([name, text, title = ""]) => html("div", { title }, html("dt", {}, name), html("dd", {}, text)));
}

function show(number) {
  stage = facts.stages[number];
  if (!stage.strips) Object.assign(stage, link(stage));
  [...byId("stages").children].forEach((button, at) => { button.ariaPressed = at === number; });
  byId("figures").replaceChildren(...figures());
  const keys = [...new Map(stage.tiles.map((tile) => [tile.style, tile.role]))];
  byId("keys").replaceChildren(...keys.map(([style, name]) => html("span", {}, html("i", { class: style }), name)));
  document.body.className = stage.total ? "" : "untimed";
  byId("order").hidden = !stage.total;
  byId("legend").hidden = !stage.arena;
  byId("empty").hidden = stage.arena > 0;
  chart.toggleAttribute("hidden", !stage.strips.length);
  chart.classList.toggle("low", !stage.arena);
  pinned = null;
  zoom(null);
  list();
}

document.title = byId("title").textContent = facts.title;
for (const number of facts.stages.length > 1 ? facts.stages.keys() : []) {
  byId("stages").appendChild(html("button", {}, `stage ${number}`)).onclick = () => show(number);
}
const arenas = facts.stages.map((each) => each.arena);
show(arenas.indexOf(largest(arenas)));
new ResizeObserver(draw).observe(chart);
