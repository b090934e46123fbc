// @ts-check
// Everything from the server is set as text, never as markup.

/** @typedef {(value: number) => string} Format */
/** @typedef {{time: string} & Record<string, any>} Point */
/** @typedef {Record<string, any>} Status The body of /status?history. */

const refreshMs = 2000;
const lateSeconds = 30;
/** @type {Record<string, string>} */
const protections = { checkpoint: "a checkpoint", dead_letters: "dead letters", failover_slot: "a slot that survives a failover" };

/** @type {(id: string) => HTMLElement} */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(units: [number, string][]) => Format} */
const inUnits = (units) => (value) => {
  const [size, name] = units.findLast(([size]) => value >= size) ?? units[0];
  return `${Number((value / size).toPrecision(3))} ${name}`;
};
const bytes = inUnits([[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"], [1e12, "TB"]]);
const shortDuration = inUnits([[1e-3, "ms"], [1, "s"]]);
/** @type {[number, string][]} */
const longUnits = [[86400, "days"], [3600, "hours"], [60, "min"], [1, "s"]];
/** @type {Format} */
function duration(seconds) {
  const unit = longUnits.find(([size]) => seconds >= Math.max(2 * size, 10));
  return unit ? `${count(Math.floor(seconds / unit[0]))} ${unit[1]}` : shortDuration(seconds);
}
/** @type {Format} */
const count = (value) => value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });
/** @type {(value: number | null | undefined, format: Format, otherwise?: string) => string} */
const show = (value, format, otherwise = "unknown") => (value == null ? otherwise : format(value));

/** @type {(id: string, text: string, alarming?: boolean) => void} */
function setText(id, text, alarming = false) {
  if (element(id).textContent !== text) element(id).textContent = text; // keeps a selection
  element(id).classList.toggle("alarming", alarming);
}

/** @type {(id: string, lines: string[]) => void} */
function setList(id, lines) {
  if (element(id).textContent === lines.join("")) return;
  element(id).replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
}

/** @type {(tag: string, attributes: Record<string, string | number>, text?: string) => SVGElement} */
function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.textContent = text;
  return node;
}

/** @type {(id: string, history: Point[], field: string, format: Format) => void} */
function drawChart(id, history, field, format) {
  const svg = /** @type {SVGSVGElement} */ (element(id).querySelector("svg"));
  const latest = /** @type {HTMLElement} */ (element(id).querySelector("b"));
  const [left, right, top, bottom] = [62, svg.clientWidth - 2, 12, svg.clientHeight - 20];
  const end = Date.parse(history[history.length - 1].time);
  const spanMs = Math.max(end - Date.parse(history[0].time), 30_000);
  const highest = Math.max(...history.map((point) => point[field] ?? 0)) || 1;
  const step = 10 ** Math.floor(Math.log10(highest));
  const ceiling = Math.ceil(highest / step) * step;
  /** @type {(value: number) => number} */
  const y = (value) => bottom - (value / ceiling) * (bottom - top);

  let [line, area] = ["", ""];
  history.forEach((point, i) => {
    if (point[field] == null) return;
    const x = right - ((end - Date.parse(point.time)) / spanMs) * (right - left);
    const [starts, ends] = [history[i - 1]?.[field] == null, history[i + 1]?.[field] == null];
    line += starts ? `M${x} ${y(point[field])}h0` : `L${x} ${y(point[field])}`;
    area += `${starts ? `M${x} ${bottom}` : ""}L${x} ${y(point[field])}${ends ? `V${bottom}Z` : ""}`;
  });
  svg.replaceChildren(
    ...[0, ceiling / 2, ceiling].flatMap((value) => [
      shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
    ]),
    shape("text", { x: left, y: bottom + 16 }, `${duration(Math.round(spanMs / 1000))} ago`),
    shape("text", { x: right, y: bottom + 16, "text-anchor": "end" }, "now"),
    shape("path", { class: "area", d: area }),
    shape("path", { d: line }),
  );
  latest.textContent = show(history[history.length - 1][field], format, "–");
}

/** @type {(status: Status) => string} */
function describeDisk(status) {
  if (status.database_error) return `The slot cannot be seen: ${status.database_error}`;
  if (!status.slot) return `The slot ${status.slot_name} does not exist.`;
  if (status.slot.lost) return "PostgreSQL has invalidated the slot.";
  const writes = show(status.wal_bytes_per_second, (rate) => `The server writes ${bytes(rate * 3600)} of WAL an hour. `, "");
  if (status.wal_left_bytes == null) {
    return `${writes}Nothing limits what the slot retains, so an outage can fill the disk. Set --wal-budget for a countdown.`;
  }
  return `${writes}The slot may retain ${bytes(status.wal_left_bytes)} more before it reaches its limit.`;
}

/** @type {(status: Status) => string[]} */
function listNotes(status) {
  const notes = Object.entries(status.missing_protections)
    .filter(([, fix]) => fix)
    .map(([protection, fix]) => `Running without ${protections[protection]}: ${fix}`);
  const writer = status.oldest_transaction;
  if (writer?.age_seconds >= 5) {
    notes.unshift(`A transaction has kept the slot from releasing WAL for ${duration(writer.age_seconds)}: ${writer.description}.`);
  }
  return notes;
}

/** @type {(condition: string, summary: string, advice: string, problems: string[]) => void} */
function setVerdict(condition, summary, advice, problems) {
  document.title = `${condition} · ${element("name").textContent} · cdc-relay`;
  element("verdict").className = condition;
  setText("summary", summary);
  setText("advice", advice);
  setList("problems", problems);
}

/** @type {(status: Status) => void} */
function render(status) {
  setText("name", `${status.name} · ${status.role}`);
  setText("version", status.build.version);
  setVerdict(status.condition, status.summary, status.advice ?? "", status.problems.map(
    (/** @type {{cause: string, since: string, message: string}} */ problem) =>
      `${problem.cause}, since ${new Date(problem.since).toLocaleTimeString()}: ${problem.message}`));

  const age = status.oldest_unpublished_age_seconds;
  setText("oldest", age === 0 ? "none" : show(age, duration), age > lateSeconds);
  setText("pending", show(status.pending_events, count));
  setText("published", count(status.events_published));
  setText("dead-letters", show(status.dead_letters, count), status.dead_letters > 0);
  setText("time-left-label", ["stalled", "halted"].includes(status.condition) ? "WAL limit reached in" : "An outage could last");
  setText("time-left", show(status.wal_left_seconds, duration), status.wal_left_seconds < 2 * 3600);
  setText("disk", describeDisk(status));
  setList("notes", listNotes(status));

  drawChart("lag", status.history, "lag_bytes", bytes);
  drawChart("retained", status.history, "retained_wal_bytes", bytes);
  drawChart("rate", status.history, "events_per_second", (rate) => `${count(rate)}/s`);
  drawChart("latency", status.history, "mean_latency_seconds", duration);
}

async function refresh() {
  try {
    const response = await fetch("status?history", { signal: AbortSignal.timeout(15_000) });
    render(await response.json());
  } catch (error) {
    setVerdict("silent", "The relay does not answer.", "The figures below are old. Check that its process runs.", [String(error)]);
  }
  setTimeout(refresh, refreshMs);
}

refresh();
