// What every plugin keeps for one agent's conversation, and how it asks the child about it.
import { randomUUID } from "node:crypto";
import { Child } from "./child.js";

const MOST_REMEMBERED = 1000;
// Streamed text goes to the child in pieces of at least this many characters.
const PIECE = 256;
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

export class Session {
  conversation;
  folder;
  turn;
  step;
  parent;
  // An agent and its sub-agents share a count of edits, as each may change what the others see.
  family = { edits: 0, isShared: false };
  // The verdict that ended the turn, for as long as it holds.
  stop;
  // Another plugin changed a result after it was recorded, so no refusal may quote one.
  unseen = false;

  #child;
  #tell;
  #told = new Set();
  #editsKnown = 0;
  #lastEdit;
  #missedSomething = false;
  #response;

  // `tell(line)` shows a line to the person.
  constructor(child, tell) {
    this.#child = child;
    this.#tell = child.safely(tell);
  }

  // The two may come from different copies of this class, so neither can touch the other's private fields.
  joinParent(parent) {
    this.parent = parent;
    this.family = parent.family;
    this.family.isShared = true;
    this.#editsKnown = this.family.edits;
  }

  // `by` is "person", "schedule", "event" or "host". Without it, history starts afresh and nothing more is claimed.
  startTurn(turn, by) {
    this.turn = turn;
    if (by !== "host") this.stop = undefined;
    return this.#ask({ op: "start_turn", by });
  }

  startStep() {
    this.step = randomUUID();
  }

  async check(call) {
    if (this.#missedSomething || this.#editsKnown !== this.family.edits) {
      this.#missedSomething = false;
      this.#editsKnown = this.family.edits;
      this.#ask({ op: "changed" }); // The child takes requests in order.
    }
    return this.#ask({ op: "check", step: this.step, ...call });
  }

  async record(call) {
    const verdict = await this.#ask({ op: "record", step: this.step, shares: this.family.isShared, ...call });
    // The same edit again changes nothing. If it counted, two agents that each repeat one would excuse each other.
    const edit = verdict.changed && JSON.stringify([call.tool, call.args]);
    if (edit && edit !== this.#lastEdit) {
      this.#lastEdit = edit;
      this.family.edits++;
      this.#editsKnown++;
    }
    return verdict;
  }

  waited(seconds) {
    return this.#ask({ op: "waited", seconds });
  }

  // Takes a piece of the response with this id. Resolves to the verdict, once only, if the response should be cut.
  async feed(id, kind, text) {
    if (this.#response?.id !== id) this.#response = { id, unsent: { reasoning: "", text: "" } };
    const response = this.#response;
    if (response.cut || (response.unsent[kind] += text).length < PIECE) return;
    const verdict = await this.#send(response, kind);
    if (verdict.action !== "stop" || response.cut || !this.stop) return; // Without `stop`, a new turn has begun.
    response.cut = true;
    return verdict;
  }

  // Ends a response that made no call. If such replies have become a loop, `stop` is set.
  endReply(id) {
    const response = this.#response?.id === id ? this.#response : { id, unsent: {} };
    for (const [kind, text] of Object.entries(response.unsent)) if (text) this.#send(response, kind);
    return this.#ask({ op: "end", response: id });
  }

  // Shows the line unless it has been shown already.
  tellOnce(line) {
    if (this.#told.has(line)) return;
    this.#told.add(line);
    return this.#tell(line);
  }

  #send(response, kind) {
    const text = response.unsent[kind];
    response.unsent[kind] = "";
    return this.#ask({ op: "feed", response: response.id, kind, text });
  }

  async #ask(request) {
    const { conversation, folder, turn, unseen } = this;
    const verdict = await this.#child.ask({ conversation, folder, turn, unseen, ...request });
    // The guard may have missed an edit, which must not lead to a refusal later.
    if (verdict.fault) this.#missedSomething = true;
    if (verdict.notice) this.tellOnce(verdict.notice);
    // A shared plugin may meet an older Headway, which words no line.
    if (verdict.action !== "allow") verdict.line ??= `[headway] ${verdict.reason}.`;
    if (verdict.action === "stop" && turn === this.turn) this.stop ??= verdict;
    return verdict;
  }
}
