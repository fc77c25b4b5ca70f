// Recorded text reaches the document only as text nodes and attribute values, through `make`.

const POLICIES = JSON.parse(document.body.dataset.policies);
const COMPARING = POLICIES.length > 1;
const RUNS_AT_ONCE = 20;
const LOOPS_AT_ONCE = 3;
const HITS_AT_ONCE = 8;
const ROW = 20;
const WIDEST_CALL = 28;
const THINNEST_CALL = 5;
const ZOOMED_CALL = 10;
// From least to gravest, which is also the order of painting.
const FATES = {
  prevented: "Never made: the turn would have ended by now",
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

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// The timeline. Calls run from left to right, and each repeated call has a row, so a loop is a bar or a zigzag.

class Timeline {
  constructor(run, onChoose) {
    this.run = run;
    this.onChoose = onChoose;
    this.selected = null;
    [this.from, this.to] = [1, run.calls.length];
    const rest = run.calls.some((call) => call.lane === run.lanes.length) ? ["other calls"] : [];
    this.lanes = run.lanes.length + rest.length;
    this.plot = make("div", {
      class: "plot", tabindex: 0, role: "slider", "aria-label": "Calls of this run",
      "aria-valuemin": 1, "aria-valuemax": run.calls.length, "aria-valuenow": 1,
      click: (event) => this.choose(this.callAt(event)),
      mousemove: (event) => (this.plot.title = this.describe(this.callAt(event))),
      keydown: (event) => this.press(event),
    });
    const labels = [
      ...run.lanes.map(({ label, title }) => make("div", { title }, label)),
      ...[...rest, ...POLICIES.map((name) => (COMPARING ? name : "guard"))].map((label) => make("div", { class: "quiet" }, label)),
    ];
    this.labels = make("div", { class: "labels" }, labels);
    this.node = make("div", { class: "timeline" }, this.labels, this.plot);
    new ResizeObserver(() => this.plot.clientWidth !== this.width && this.draw()).observe(this.plot);
  }

  fates(number) {
    return this.run.marks.map((marks) => marks[number]?.fate ?? "ran");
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
      Enter: () => this.selected ?? this.nextIntervention(1),
    }[event.key];
    if (!target || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.choose(target());
  }

  choose(number) {
    if (number !== null) this.onChoose(clamp(number, 1, this.run.calls.length));
  }

  // In a long run a call is too thin to aim at, so a selection zooms in until it is closed.
  select(number) {
    const [total, width] = [this.run.calls.length, this.plot.clientWidth];
    const span = Math.max(1, Math.floor(width / ZOOMED_CALL));
    this.selected = number;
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
  }

  draw() {
    const { from, to, run } = this;
    this.width = this.plot.clientWidth;
    const cell = (this.cell = Math.min(WIDEST_CALL, this.width / (to - from + 1)));
    if (!cell) return;
    const left = (number) => (number - from) * cell;
    const middle = (number) => left(number) + cell / 2;
    const box = (x, y, width, height) => `M${x} ${y}h${width}v${height}h${-width}z`;
    const pitch = this.labels.firstChild.offsetHeight; // More than ROW in a narrow window.
    const rail = (row) => (row + 1) * pitch - ROW / 2;
    const height = (this.lanes + POLICIES.length) * pitch;
    const bar = Math.max(1.5, cell - (cell > 8 ? 2 : cell > 3 ? 1 : 0));
    const paths = Object.fromEntries(["band", "rail", "turn", ...GRAVITY, "cursor"].map((name) => [name, ""]));
    for (const span of run.spans) {
      const [first, last] = [Math.max(from, span[0]), Math.min(to, span[1])];
      if (first <= last) paths.band += box(left(first), 0, left(last + 1) - left(first), height);
    }
    for (let row = 0; rail(row) < height; row++) paths.rail += `M0 ${rail(row)}H${left(to + 1)}`;
    for (let number = from; number <= to; number++) {
      const call = run.calls[number - 1];
      if (number > from && call.turn !== run.calls[number - 2].turn) paths.turn += `M${left(number)} 0V${height}`;
      paths[this.gravest(number)] += box(middle(number) - bar / 2, rail(call.lane) - ROW / 2 + 3, bar, ROW - 6);
      this.fates(number).forEach((fate, policy) => {
        const [x, y] = [middle(number), rail(this.lanes + policy)];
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

function differenceView(name, subject, difference) {
  if (difference === null) return [];
  const note = (text) => make("p", {}, `${subject} ${text}`);
  if (difference === "same") return note("identical.");
  if (difference === "different") return note("different.");
  if (!difference.lines.length) return note("the same lines, in another order or number.");
  const lines = difference.lines.flatMap(([old, now]) => [changedLine("-", "del", old), changedLine("+", "ins", now)]);
  const more = difference.more > 0 && make("div", { class: "quiet" }, `and ${counted(difference.more, "more line")}`);
  return [note("different:"), make("pre", { class: `difference of-${name}` }, lines, more)];
}

function whatDiffered({ since }) {
  if (!since) return [];
  const title = `Against call ${figure(since.call)}, ${since.sameCall ? "the same call" : "which had other arguments"}`;
  const views = [differenceView("args", "The arguments are", since.args), differenceView("result", "The result is", since.result)];
  return titled(title, ...views.flat());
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
    make("div", {}, titled("Arguments", make("pre", { class: "args" }, run.args[call.args] || "(none)")),
      titled(call.error ? "Recorded error" : "Recorded result", result), whatDiffered(call)),
    make("div", {}, run.marks.flatMap((marks, policy) => whatTheGuardDoes(marks[number], policy))),
  ];
}

// One run.

function allowanceView({ allow, where, sideEffects, isAct }) {
  const lines = make("pre", { class: "allow" }, allow);
  const outcome = make("span", { class: "quiet", "aria-live": "polite" });
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(`\n${allow}\n`); // The breaks keep two pastes apart.
      outcome.textContent = "Copied.";
    } catch {
      getSelection().selectAllChildren(lines);
      outcome.textContent = "Selected: now copy with the keyboard.";
    }
  };
  return make("details", {}, make("summary", {}, isAct ? "Meant to be made again and again? This allows it" : "Not a loop? This allows it"),
    lines,
    make("p", { class: sideEffects ? "side-effects" : "quiet" }, sideEffects || "No other finding of this scan has these calls."),
    make("p", { class: "where" }, make("button", { click: copy }, "Copy"),
      ` Add this ${where}. `.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part)), outcome));
}

function loopView(loop, place, ...rest) {
  const refusers = loop.refusers.length > 1 ? "Both refuse" : `Only ${POLICIES[loop.refusers[0]]} refuses`;
  return make("div", { class: "loop" },
    make("p", {}, COMPARING && make("span", { class: "refusers" }, refusers),
      loop.isAct && make("span", { class: "damage" }, "Duplicate act"), place, " ", make("code", {}, loop.rules.join(", ")), ` · ${loop.reason}.`),
    rest);
}

function callLoopView(loop, open) {
  const guard = loop.guard.flatMap((sayings, policy) => sayings.map((said) => under(policy) + said));
  return loopView(loop,
    make("button", { click: () => open(loop.refusal) }, `Calls ${figure(loop.first)} to ${figure(loop.last)}`),
    make("p", { class: "quiet" }, `${[loop.cost, ...guard].join("; ")}.`), allowanceView(loop));
}

function textLoopView(loop) {
  const share = `${Math.ceil(100 * loop.letThrough)}%`;
  const title = `The guard lets ${share} of it through`;
  return loopView(loop, make("b", {}, loop.place),
    make("h4", {}, `This came ${loop.times}`), make("pre", { class: "unit" }, loop.unit),
    make("div", { class: "cut", role: "img", "aria-label": title, title }, make("div", { style: `width: ${share}` })),
    make("p", { class: "quiet" }, loop.outcome));
}

const searchedIn = (run, call) => `${call.tool} ${run.args[call.args]}`.toLowerCase();

// A word may lie in any call, and nothing else on show would say in which.
function hitsView(run, words, open) {
  const numbers = run.calls.flatMap((call, index) => (words.every((word) => searchedIn(run, call).includes(word)) ? index + 1 : []));
  const buttons = numbers.slice(0, HITS_AT_ONCE).map((number) => [" ", make("button", { click: () => open(number) }, `Call ${figure(number)}`)]);
  return numbers.length > 0 && make("p", { class: "found" }, `Found in ${counted(numbers.length, "call")}:`, buttons.flat());
}

function costOfRun({ duplicates, wasted, tokens, textLoops, textTokens }) {
  return [
    duplicates && counted(duplicates, "duplicate act"),
    wasted && `${counted(wasted, "call")}${tokens === null ? "" : ` and ${counted(tokens, "token")}`} wasted`,
    textLoops && `${counted(textLoops, "loop")} in text${textTokens ? `, about ${counted(textTokens, "token")}` : ""}`,
  ].filter(Boolean).join("; ") || "no loop";
}

class RunView {
  constructor({ about, key }, run, words) {
    this.key = key;
    this.run = run;
    this.timeline = new Timeline(run, (number) => openCall(this, number));
    this.title = make("h3", { "aria-live": "polite" });
    this.columns = make("div", { class: "columns" });
    const button = (label, click) => [" ", make("button", { class: "small", click }, label)];
    const step = (by) => () => this.timeline.choose(this.timeline.selected + by);
    this.panel = make("section", { class: "call", hidden: "" },
      make("div", { class: "heading" }, this.title,
        make("div", {}, button("Previous", step(-1)), button("Next", step(1)), button("Close", closeCall))),
      this.columns);
    const open = (number) => {
      this.timeline.choose(number);
      this.timeline.plot.focus({ preventScroll: true });
    };
    const loops = run.loops
      .map((loop, index) => ({ ...loop, ...about.loops[index] }))
      .filter(isWanted)
      .sort((a, b) => !!b.isAct - !!a.isAct || ("unit" in b) - ("unit" in a) || (b.wasted ?? 0) - (a.wasted ?? 0))
      .map((loop) => ("unit" in loop ? textLoopView(loop) : callLoopView(loop, open)));
    const hits = words.length > 0 && hitsView(run, words, open);
    const others = loops.splice(LOOPS_AT_ONCE);
    const costs = about.costs.map((each, policy) => under(policy) + costOfRun(each));
    this.node = make("article", { class: "run", tabindex: -1 },
      make("div", { class: "heading" },
        make("h2", {}, make("a", { href: address({ run: key }) }, about.id)), make("span", { class: "cost" }, costs.join(" · "))),
      make("p", { class: "source" }, `${counted(about.calls, "call")} in ${about.file}`, about.parent && `, a sub-agent of ${about.parent}`),
      hits, (run.spans.length > 0 || hits) && [this.timeline.node, this.panel], loops,
      others.length > 0 && make("details", { class: "others" }, make("summary", {}, counted(others.length, "more loop")), others));
  }

  // Open one call, or none.
  show(number) {
    const { run, panel, timeline } = this;
    if (number === null && panel.contains(document.activeElement)) timeline.plot.focus();
    panel.hidden = number === null;
    timeline.select(number);
    if (number === null) return;
    this.title.textContent = `Call ${figure(number)} of ${figure(run.calls.length)}: ${run.calls[number - 1].tool}`;
    this.columns.replaceChildren(...callView(run, number));
    // Scroll no further than it takes to show the panel's start, so that the timeline stays in sight if it can.
    const { top, height } = panel.getBoundingClientRect();
    const hidden = top + Math.min(height, innerHeight / 2) - innerHeight;
    if (top < 0) panel.scrollIntoView();
    else if (hidden > 0) scrollBy(0, hidden);
  }
}

// The list. Only the runs of one page are drawn.

const [filters, list, shown, ties] = ["filters", "runs", "shown", "ties"].map((id) => document.getElementById(id));
const pager = document.querySelector("nav");
const [previousPage, pages, nextPage] = pager.children;
// The figures that each order goes by. Runs that tie in all of them stay as they were read.
const ORDERS = {
  wasted: { by: ["wasted", "tokens"], ties: "Runs that tie are ordered by tokens wasted, and then as they were read." },
  tokens: { by: ["tokens", "wasted"], ties: "Runs that tie are ordered by calls wasted, and then as they were read." },
  duplicates: { by: ["duplicates", "wasted"], ties: "Runs that tie are ordered by calls wasted, and then as they were read." },
  read: { by: [], ties: "" },
};
const timesSeen = new Map();
const everyRun = Array.from(document.querySelectorAll(".run-data"), (node) => {
  const about = JSON.parse(node.textContent);
  const wasted = Math.max(...about.costs.map((each) => each.wasted));
  const tokens = Math.max(...about.costs.map((each) => (each.tokens ?? 0) + (each.textTokens ?? 0)));
  const duplicates = Math.max(...about.costs.map((each) => each.duplicates));
  const times = (timesSeen.get(about.id) ?? 0) + 1; // Runs in different files may have one id.
  timesSeen.set(about.id, times);
  return { about, key: times > 1 ? `${about.id}~${times}` : about.id, packed: node.dataset.packed, wasted, tokens, duplicates };
});
let [views, opened, page, request, drawnFor] = [[], null, 1, 0, null];

async function textToSearch({ about, packed }) {
  const { args, calls, lanes, loops } = await unpack(packed);
  const names = [about.id, about.parent, about.file, ...about.loops.flatMap((loop) => loop.rules), ...new Set(calls.map((call) => call.tool))];
  return [...names, ...lanes.map((lane) => lane.title), ...loops.map((loop) => loop.unit)].concat(args).join("\n").toLowerCase();
}

function isWanted(loop) {
  const [rule, by] = [filters.elements.rule.value, filters.elements.by?.value];
  return (!rule || loop.rules.includes(rule)) && (!by || loop.refusers.join() === by);
}

async function matchingRuns(words) {
  let runs = everyRun.filter((run) => run.about.loops.some(isWanted));
  if (words.length) { // The first search unpacks every run.
    const texts = await Promise.all(runs.map((run) => (run.text ??= textToSearch(run))));
    runs = runs.filter((_, index) => words.every((word) => texts[index].includes(word)));
  }
  const { by } = ORDERS[filters.elements.order.value];
  return runs.sort((a, b) => by.map((name) => b[name] - a[name]).find(Boolean) ?? 0);
}

// Show the page that has the `linked` run, or else the page asked for. False if a later request overtook this one.
async function showPage(asked, linked) {
  const mine = ++request;
  list.ariaBusy = "true";
  const words = filters.elements.search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const matching = await matchingRuns(words);
  const last = Math.max(1, Math.ceil(matching.length / RUNS_AT_ONCE));
  const number = Math.ceil((matching.findIndex((run) => run.key === linked) + 1) / RUNS_AT_ONCE) || clamp(Math.floor(asked) || 1, 1, last);
  const runs = matching.slice((number - 1) * RUNS_AT_ONCE, number * RUNS_AT_ONCE);
  const view = JSON.stringify([number, ...new FormData(filters)]);
  const details = view === drawnFor ? null : await Promise.all(runs.map((run) => unpack(run.packed)));
  if (mine !== request) return false;
  list.ariaBusy = "false";
  if (!details) return true;
  [page, drawnFor, opened] = [number, view, null];
  views = runs.map((run, index) => new RunView(run, details[index], words));
  list.replaceChildren(...views.map((each) => each.node));
  for (const { timeline } of views) if (timeline.node.isConnected) timeline.draw(); // So that heights are final.
  const [before, loops] = [(page - 1) * RUNS_AT_ONCE, matching.flatMap((run) => run.about.loops.filter(isWanted))];
  const which = last > 1 ? `${figure(before + 1)} to ${figure(before + runs.length)}` : runs.length;
  shown.textContent = runs.length
    ? `Showing ${which} of ${counted(matching.length, "run")}, which have ${counted(loops.length, "loop")}`
    : "No run matches.";
  ties.textContent = matching.length > 1 ? ORDERS[filters.elements.order.value].ties : "";
  pages.replaceChildren(...Array.from({ length: last }, (_, index) => new Option(`Page ${figure(index + 1)} of ${figure(last)}`, index + 1)));
  [pages.value, pager.hidden, previousPage.disabled, nextPage.disabled] = [page, last === 1, page === 1, page === last];
  return true;
}

// The address holds the filters, the page and the open call, so that Reload, Back and a link all give the same view.

let lastChange = null;

const defaultOf = (name) => filters.elements[name].options?.[0].value ?? "";

function address(place) {
  const chosen = [...new FormData(filters)].filter(([name, value]) => value && value !== defaultOf(name));
  return `#${new URLSearchParams([...chosen, ...Object.entries(place)])}`;
}

// Changes of one kind in a row, such as the letters of a search, make one entry in the history.
function remember(change, place = {}) {
  const entry = [{ scrollY }, "", address(place)];
  if (change !== null && change === lastChange) history.replaceState(...entry);
  else history.pushState(...entry);
  lastChange = change;
}

function showCall(view, number) {
  if (opened !== view) opened?.show(null);
  opened = view;
  view?.show(number);
}

function openCall(view, number) {
  remember(view, { run: view.key, call: number });
  showCall(view, number);
}

function closeCall() {
  if (!opened) return;
  remember(null, page > 1 ? { page } : {});
  showCall(null);
}

async function turnTo(number) {
  remember(null, number > 1 ? { page: number } : {});
  if (!(await showPage(number))) return;
  views[0].node.focus({ preventScroll: true });
  filters.scrollIntoView();
}

async function restore() {
  const [saved, left] = [new URLSearchParams(location.hash.slice(1)), history.state];
  for (const field of filters.elements) {
    field.value = saved.get(field.name) ?? defaultOf(field.name);
    if (field.selectedIndex === -1) field.selectedIndex = 0; // A link made for another scan.
  }
  lastChange = null;
  if (!(await showPage(Number(saved.get("page")), saved.get("run")))) return;
  const [linked, number] = [views.find((view) => view.key === saved.get("run")), Number(saved.get("call"))];
  if (left) scrollTo(0, left.scrollY);
  else linked?.node.scrollIntoView();
  showCall(linked?.run.calls[number - 1] ? linked : null, number);
}

filters.addEventListener("input", ({ target }) => {
  remember(target.name === "search" ? "search" : null);
  showPage(1);
});
filters.addEventListener("submit", (event) => event.preventDefault());
previousPage.addEventListener("click", () => turnTo(page - 1));
nextPage.addEventListener("click", () => turnTo(page + 1));
pages.addEventListener("change", () => turnTo(Number(pages.value)));
document.addEventListener("keydown", (event) => event.key === "Escape" && !filters.contains(event.target) && closeCall());
addEventListener("popstate", restore);
// The browser would restore the position before the runs are drawn.
history.scrollRestoration = "manual";
addEventListener("scrollend", () => history.replaceState({ scrollY }, ""));
restore();
