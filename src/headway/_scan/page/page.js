// Recorded text reaches the document only as text nodes and attribute values, through `make`.

const POLICIES = JSON.parse(document.body.dataset.policies);
const COMPARING = POLICIES.length > 1;
const RUNS_AT_ONCE = 20;
const LOOPS_AT_ONCE = 3;
const ROW = 20;
const WIDEST_CALL = 28;
const THINNEST_CALL = 5;
const ZOOMED_CALL = 10;
// From least to gravest, which is also the order of painting.
const FATES = {
  cut: "Never made: the turn would have ended by now",
  ran: "Runs as recorded",
  advice: "Runs, with advice added to its result",
  overrun: "Never made: a repeat after the turn would have ended",
  refusal: "Refused",
  stop: "Refused, and the turn is ended",
};
const GRAVITY = Object.keys(FATES);

function make(tag, attributes = {}, ...children) {
  const drawn = ["svg", "path", "text"].includes(tag);
  const node = drawn ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

const figure = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const under = (policy) => (COMPARING ? `${POLICIES[policy]}: ` : "");
const cost = ({ wasted, tokens }) =>
  `${counted(wasted, "call")}${tokens === null ? "" : ` and ${counted(tokens, "token")}`} wasted`;

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// The timeline. Calls run from left to right, and each repeated call has a row, so a loop is a bar or a zigzag.

class Timeline {
  constructor(run, onSelect) {
    this.run = run;
    this.onSelect = onSelect;
    this.selected = null;
    [this.from, this.to] = [1, run.calls.length];
    const rest = run.calls.some((call) => call.lane === run.lanes.length) ? ["other calls"] : [];
    this.lanes = run.lanes.length + rest.length;
    this.plot = make("div", {
      class: "plot", tabindex: 0, role: "slider", "aria-label": "Calls of this run",
      "aria-valuemin": 1, "aria-valuemax": run.calls.length, "aria-valuenow": 1,
      click: (event) => this.select(this.callAt(event)),
      mousemove: (event) => (this.plot.title = this.describe(this.callAt(event))),
      keydown: (event) => this.press(event),
    });
    const labels = [
      ...run.lanes.map((label) => make("div", { title: label }, label)),
      ...[...rest, ...POLICIES.map((name) => (COMPARING ? name : "guard"))].map((label) => make("div", { class: "quiet" }, label)),
    ];
    this.node = make("div", { class: "timeline" }, make("div", { class: "labels" }, labels), this.plot);
    new ResizeObserver(() => this.draw()).observe(this.plot);
  }

  fates(number) {
    return this.run.findings.map((finding) => finding.marks[number]?.fate ?? "ran");
  }

  gravest(number) {
    return GRAVITY[Math.max(...this.fates(number).map((fate) => GRAVITY.indexOf(fate)))];
  }

  describe(number) {
    return `Call ${number}, ${this.run.calls[number - 1].tool}. ${FATES[this.gravest(number)]}`;
  }

  callAt(event) {
    const offset = event.clientX - this.plot.getBoundingClientRect().left;
    return clamp(this.from + Math.floor(offset / this.cell), this.from, this.to);
  }

  nextIntervention(direction) {
    const intervenes = (number) => this.fates(number).some((fate) => ["advice", "refusal", "stop"].includes(fate));
    let number = (this.selected ?? 0) + direction;
    while (this.run.calls[number - 1] && !intervenes(number)) number += direction;
    return this.run.calls[number - 1] ? number : this.selected;
  }

  press(event) {
    const at = this.selected ?? 0;
    const target = {
      ArrowLeft: () => at - 1, ArrowRight: () => at + 1, Home: () => 1, End: () => this.run.calls.length,
      n: () => this.nextIntervention(1), p: () => this.nextIntervention(-1),
      Enter: () => this.selected ?? this.nextIntervention(1), Escape: () => null,
    }[event.key];
    if (!target || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.select(target());
  }

  // In a long run a call is too thin to aim at, so a selection zooms in until it is closed.
  select(number) {
    const [total, width] = [this.run.calls.length, this.plot.clientWidth];
    const span = Math.max(1, Math.floor(width / ZOOMED_CALL));
    this.selected = number === null ? null : clamp(number, 1, total);
    if (this.selected === null || total * THINNEST_CALL <= width) {
      [this.from, this.to] = [1, total];
    } else if (this.to - this.from >= span || this.selected < this.from || this.selected > this.to) {
      this.from = clamp(this.selected - Math.floor(span / 2), 1, total - span + 1);
      this.to = this.from + span - 1;
    }
    if (this.selected) {
      this.plot.setAttribute("aria-valuenow", this.selected);
      this.plot.setAttribute("aria-valuetext", this.describe(this.selected));
    }
    this.draw();
    this.onSelect(this.selected);
  }

  draw() {
    const { from, to, run } = this;
    const cell = (this.cell = Math.min(WIDEST_CALL, this.plot.clientWidth / (to - from + 1)));
    if (!cell) return;
    const left = (number) => (number - from) * cell;
    const middle = (number) => left(number) + cell / 2;
    const box = (x, y, width, height) => `M${x} ${y}h${width}v${height}h${-width}z`;
    const height = (this.lanes + POLICIES.length) * ROW;
    const bar = Math.max(1.5, cell - (cell > 8 ? 2 : cell > 3 ? 1 : 0));
    const paths = Object.fromEntries(["band", "rail", "turn", ...GRAVITY, "cursor"].map((name) => [name, ""]));
    for (const loop of run.findings.flatMap((finding) => finding.loops)) {
      const [first, last] = [Math.max(from, loop.first), Math.min(to, loop.last)];
      if (first <= last) paths.band += box(left(first), 0, left(last + 1) - left(first), height);
    }
    for (let row = 0.5; row * ROW < height; row++) paths.rail += `M0 ${row * ROW}H${left(to + 1)}`;
    for (let number = from; number <= to; number++) {
      const call = run.calls[number - 1];
      if (number > from && call.turn !== run.calls[number - 2].turn) paths.turn += `M${left(number)} 0V${height}`;
      paths[this.gravest(number)] += box(middle(number) - bar / 2, call.lane * ROW + 3, bar, ROW - 6);
      this.fates(number).forEach((fate, policy) => {
        const [x, y] = [middle(number), (this.lanes + policy + 0.5) * ROW];
        if (fate === "advice") paths.advice += `M${x} ${y - 5}l5 10h-10z`;
        else if (fate === "refusal") paths.refusal += `M${x} ${y - 6}l5 6l-5 6l-5 -6z`;
        else if (fate === "stop") paths.stop += box(x - 4, y - 6, 8, 12);
        else if (fate !== "ran") paths.overrun += box(left(number), y - 1, cell, 2);
      });
    }
    if (this.selected) paths.cursor = box(middle(this.selected) - bar / 2 - 1.5, 0, bar + 3, height);
    const every = [5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 1e4, 1e5].find((calls) => calls * cell >= 50) ?? 1e6;
    const ticks = from === 1 ? [1] : [];
    for (let number = Math.ceil(from / every) * every; number <= to; number += every) ticks.push(number);
    this.plot.replaceChildren(make("svg", { height: height + 15, "aria-hidden": true },
      Object.entries(paths).map(([name, d]) => d && make("path", { class: name, d })),
      ticks.map((number) => make("text", { x: middle(number), y: height + 12 }, figure(number)))));
  }
}

// One call, opened from the timeline.

const titled = (title, ...content) => [make("h4", {}, title), ...content];

function changedLine(sign, tag, pieces) {
  const marked = pieces.map((piece, index) => (index % 2 ? make(tag, {}, piece) : piece));
  return pieces.length > 0 && make("div", {}, `${sign} `, marked);
}

function whatDiffered({ since, difference }) {
  if (!since) return [];
  const title = `Against call ${figure(since.call)}, ${since.sameCall ? "the same call" : "which had other arguments"}`;
  const note = (text) => make("p", {}, text);
  if (!difference) return titled(title, note(since.same ? "The result is identical." : "The result differs."));
  if (!difference.lines.length) return titled(title, note("The same lines, in another order or number."));
  const lines = difference.lines.flatMap(([old, now]) => [changedLine("-", "del", old), changedLine("+", "ins", now)]);
  const more = difference.more > 0 && make("div", { class: "quiet" }, `and ${counted(difference.more, "more line")}`);
  return titled(title, make("pre", { class: "difference" }, lines, more));
}

function whatTheGuardDoes(mark = { fate: "ran" }, policy) {
  return titled(COMPARING ? `Under ${POLICIES[policy]}` : "With the guard on",
    make("p", { class: `fate ${mark.fate}` }, FATES[mark.fate], mark.rule && " ", mark.rule && make("code", {}, `(${mark.rule})`)),
    mark.message && make("h4", {}, "The model is told"),
    mark.message && make("pre", { class: `told ${mark.fate}` }, mark.message));
}

function callView(run, number) {
  const call = run.calls[number - 1];
  const result = call.result === null ? make("p", {}, "None was recorded.") : make("pre", { class: "result" }, call.result || "(empty)");
  return [
    make("div", {}, titled("Arguments", make("pre", { class: "args" }, call.args || "(none)")),
      titled(call.error ? "Recorded error" : "Recorded result", result), whatDiffered(call)),
    make("div", {}, run.findings.flatMap((finding, policy) => whatTheGuardDoes(finding.marks[number], policy))),
  ];
}

// One run.

function loopView(loop, policy, open) {
  return make("div", { class: "loop" },
    make("p", {},
      make("button", { click: () => open(loop.refusal) }, `Calls ${figure(loop.first)} to ${figure(loop.last)}`),
      ` ${under(policy)}`, make("code", {}, loop.rule), ` · ${loop.reason}.`),
    make("p", { class: "quiet" }, `${cost(loop)}; ${loop.response}.`),
    make("details", {}, make("summary", {}, "Not a loop? These policy lines allow it"), make("pre", { class: "allow" }, loop.allow)));
}

function runView(about, run) {
  const [title, columns] = [make("h3"), make("div", { class: "columns" })];
  const timeline = new Timeline(run, (number) => {
    panel.hidden = number === null;
    if (number === null) return;
    title.textContent = `Call ${figure(number)} of ${figure(run.calls.length)}: ${run.calls[number - 1].tool}`;
    columns.replaceChildren(...callView(run, number));
  });
  const open = (number) => {
    timeline.select(number);
    timeline.plot.focus();
  };
  const button = (label, target) => [" ", make("button", { class: "small", click: () => open(target()) }, label)];
  const panel = make("section", { class: "call", hidden: "" },
    make("div", { class: "heading" }, title, make("div", {},
      button("Previous", () => timeline.selected - 1), button("Next", () => timeline.selected + 1), button("Close", () => null))),
    columns);
  const loops = run.findings
    .flatMap((finding, policy) => finding.loops.map((loop) => ({ loop, policy })))
    .sort((a, b) => b.loop.wasted - a.loop.wasted)
    .map(({ loop, policy }) => loopView(loop, policy, open));
  const others = loops.splice(LOOPS_AT_ONCE);
  const costs = about.findings.map((finding, policy) => under(policy) + (finding.wasted ? cost(finding) : "no loop"));
  return make("article", { class: "run" },
    make("div", { class: "heading" }, make("h2", {}, about.id), make("span", { class: "cost" }, costs.join(" · "))),
    make("p", { class: "source" }, `${counted(about.calls, "call")} in ${about.file}`, about.parent && `, a sub-agent of ${about.parent}`),
    timeline.node, panel, loops,
    others.length > 0 && make("details", { class: "others" }, make("summary", {}, counted(others.length, "more loop")), others));
}

// The list. Only the runs on show are unpacked and drawn.

const [filters, list, shown, more] = ["filters", "runs", "shown", "more"].map((id) => document.getElementById(id));
const everyRun = Array.from(document.querySelectorAll(".run-data"), (node) => {
  const about = JSON.parse(node.textContent);
  const most = (field) => Math.max(...about.findings.map((finding) => finding[field] ?? 0));
  const rules = about.findings.flatMap((finding) => finding.rules);
  const words = [about.id, about.parent, about.file, rules, about.findings.map((finding) => finding.repeated)].join("\n");
  const refusers = about.findings.map((finding) => (finding.wasted ? 1 : 0)).join("");
  return { about, node, rules, refusers, words: words.toLowerCase(), wasted: most("wasted"), tokens: most("tokens"), read: 0 };
});
let request = 0;

function matching() {
  const { words, rule, refusers, order } = Object.fromEntries(new FormData(filters));
  const wanted = words.toLowerCase().split(/\s+/);
  return everyRun
    .filter((run) => wanted.every((word) => run.words.includes(word)))
    .filter((run) => (!rule || run.rules.includes(rule)) && (!refusers || run.refusers === refusers))
    .sort((a, b) => b[order] - a[order]);
}

async function show(start) {
  const [mine, runs] = [++request, matching()];
  const views = await Promise.all(
    runs.slice(start, start + RUNS_AT_ONCE).map(async ({ about, node }) => runView(about, await unpack(node.dataset.packed))));
  if (mine !== request) return; // The filters changed meanwhile.
  if (start === 0) list.replaceChildren();
  list.append(...views);
  if (start > 0) views[0]?.querySelector(".plot").focus();
  shown.textContent = runs.length ? `Showing ${figure(list.children.length)} of ${counted(runs.length, "run")}` : "No run matches.";
  more.hidden = list.children.length >= runs.length;
}

filters.addEventListener("input", () => show(0));
filters.addEventListener("submit", (event) => event.preventDefault());
more.addEventListener("click", () => show(list.children.length));
show(0);
