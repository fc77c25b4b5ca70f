// What every plugin keeps for one agent's conversation, and how it asks the child about it.
import { randomUUID } from "node:crypto";
import { Child } from "./child.js";

const MOST_REMEMBERED = 1000;
// Streamed text goes to the child in pieces of at least this many characters.
const PIECE = 256;
// Each piece waits this long. A response that ends meanwhile was ended by the model, and must not be cut.
const SETTLE_MS = 200;
// A response is cut within about this many characters of where it began to repeat itself.
const JUNK = 4000;

// A map that forgets what was set longest ago, as a host may run for months.
export class Recent extends Map {
  set(key, value) {
    this.delete(key);
    if (this.size >= MOST_REMEMBERED) this.delete(this.keys().next().value);
    return super.set(key, value);
  }
}

// One child and one set of sessions for the process, however many times the host evaluates the plugin.
export function shared(launch) {
  const key = Symbol.for(`headway sessions ${JSON.stringify(launch)}`);
  return (globalThis[key] ??= { child: new Child(launch), sessions: new Recent() });
}

// What the model is later shown of a response that was cut. On a busy machine much more may arrive before the abort,
// so the text also ends where its last words first appear.
export function withoutJunk(text) {
  const end = Math.min(text.length - JUNK, text.indexOf(text.slice(-100)));
  return `${text.slice(0, Math.max(200, end)).toWellFormed()} [cut: it began to repeat itself]`.trim();
}

// The text of a message or a result, as pi and OpenClaw keep them.
export function wordsOf({ content } = {}) {
  return Array.isArray(content) ? content.map((part) => part.text ?? "").join("") : "";
}

export class Session {
  conversation;
  folder;
  turn;
  step;
  parent;
  // The verdict that ended the turn, for as long as it holds.
  stop;
  // Another plugin changed a result after it was recorded, so no refusal may quote one.
  unseen = false;

  #child;
  #tell;
  #told = new Set();
  #faultsKnown;
  #response;

  // `tell(line)` shows a line to the person.
  constructor(child, tell) {
    this.#child = child;
    this.#faultsKnown = child.faults;
    this.#tell = child.safely(tell);
  }

  // `by` is "person", "schedule", "event" or "host". Without it, history starts afresh and nothing more is claimed.
  // Given the message's `text`, the child knows better who sent it.
  async startTurn(turn, by, text) {
    this.turn = turn;
    if (by !== "host") this.stop = undefined;
    const reply = await this.#ask({ op: "start_turn", by, text });
    if (text && reply.by !== "host") this.stop = undefined;
  }

  // The sessions that this one descends from, nearest first.
  above() {
    return this.parent ? [this.parent, ...this.parent.above()] : [];
  }

  startStep() {
    this.step = randomUUID();
  }

  check(call) {
    if (this.#faultsKnown !== this.#child.faults) {
      this.#faultsKnown = this.#child.faults;
      this.#ask({ op: "missed" }); // The child takes requests in order.
    }
    if (this.#response) this.#response.isOver = true;
    return this.#ask({ op: "check", step: this.step, ...call });
  }

  record(call) {
    return this.#ask({ op: "record", step: this.step, ...call });
  }

  waited(seconds) {
    return this.#ask({ op: "waited", seconds });
  }

  // Takes a piece of the response with this id. If the response should be cut, `cut(verdict)` is called, once only.
  feed(id, kind, text, cut) {
    if (this.#response?.id !== id) this.#response = { id, said: "", unsent: { reasoning: "", text: "" } };
    const response = this.#response;
    response.isOver = false;
    if (response.isCut) return;
    if (kind === "text") response.said += text;
    const wasDue = response.unsent[kind].length >= PIECE;
    if ((response.unsent[kind] += text).length < PIECE || wasDue) return;
    const send = this.#child.safely(async () => {
      const piece = response.unsent[kind];
      response.unsent[kind] = "";
      if (response.isOver || response !== this.#response) return;
      const verdict = await this.#ask({ op: "feed", response: id, kind, text: piece });
      if (verdict.action !== "stop" || response.isCut || !this.stop) return; // Without `stop`, a new turn has begun.
      response.isCut = true;
      await cut(verdict);
    });
    setTimeout(send, SETTLE_MS);
  }

  // Judges a response that has ended with no call. If such replies have become a loop, `stop` is set.
  endReply(id, text = this.#response?.id === id ? this.#response.said : "") {
    if (this.#response) this.#response.isOver = true;
    return this.#ask({ op: "end", response: id, text });
  }

  // Shows the line unless it has been shown already.
  tellOnce(line) {
    if (this.#told.has(line)) return;
    this.#told.add(line);
    return this.#tell(line);
  }

  async #ask(request) {
    const { conversation, folder, turn, unseen } = this;
    const parent = this.above().map((each) => each.conversation).filter(Boolean);
    const verdict = await this.#child.ask({ conversation, parent, folder, turn, unseen, ...request });
    if (verdict.notice) this.tellOnce(verdict.notice);
    if (verdict.action === "stop" && turn === this.turn) this.stop ??= verdict;
    return verdict;
  }
}
