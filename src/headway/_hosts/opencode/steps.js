// What the plugin does in both versions of opencode. Each version's file translates its own hooks into these calls.
//
// Outcomes are read from the messages on their way to the model. Failures and permission denials show nowhere
// else, and there a result is what the model sees, after any other plugin has changed it.
import { Recent, Session, shared } from "../session.js";

const MARK = "[headway] ";
const OVERRULE = /\s*To overrule: .*/;

export const withoutOverrule = (line) => line.replace(OVERRULE, "");

// The function that finds a session by its id, among those of one project folder.
export function sessionsIn(folder, tell) {
  const { child, sessions } = shared(LAUNCH);
  return (id) => {
    const session = sessions.get(id) ?? new OpencodeSession(child, (line) => session.show(line));
    sessions.set(id, session);
    return Object.assign(session, { conversation: `opencode:${id}`, folder, show: (line) => tell(id, line) });
  };
}

class OpencodeSession extends Session {
  // The user has set `doom_loop: "allow"` for this agent, so its calls are not judged.
  exempt = false;

  #arrivals = new Map(); // Message id: who sent it, for messages that the model has yet to see.
  #calls = new Map(); // Call id: the calls that were checked, and have yet to be seen with a result.
  #notes = new Recent(); // Result's key: what is added to it. A provider's cache needs the same text each time.
  #refusedLast = false;
  #wasChangedSince;

  // A message may be queued for a long time, so its turn starts when the model first sees it.
  arrived(messageID, by, text) {
    this.#arrivals.set(messageID, { by: by === "person" && this.parent ? undefined : by, text });
  }

  isRunning(callID, tool) {
    return this.#calls.get(callID)?.tool === tool;
  }

  // Resolves to nothing if the call may run. Otherwise to the one line that opencode stores and shows as its error,
  // and whether the refusal is the first in a row. The model is given the whole refusal in that line's place.
  async refusal(callID, tool, args) {
    if (this.exempt) return;
    this.unseen ||= Boolean(this.#wasChangedSince?.());
    this.#wasChangedSince = undefined;
    const call = { tool, args };
    this.#calls.set(callID, call);
    const verdict = await this.check({ call_id: callID, tool, args });
    const isFirst = !this.#refusedLast;
    this.#refusedLast = verdict.action !== "allow";
    if (!this.#refusedLast) return;
    call.refusal = verdict.message;
    const ending = verdict.action === "stop" ? ", and the turn is ended" : "";
    const overrule = isFirst && !ending ? (verdict.line.match(OVERRULE)?.[0] ?? "") : "";
    return { verdict, isFirst, error: `${MARK}This call did not run${ending}: ${verdict.reason}.${overrule}` };
  }

  // Records the last step's outcomes, and adds the guard's words to the results. `read()` lists the request's results:
  // { key, callID, tool, args, state, error, isUnchecked, stoppedSubagent, setError(text), add(text) }.
  async readResults(read) {
    const results = read();
    const fresh = new Set();
    for (const result of new Map(results.map((each) => [each.callID, each])).values()) {
      const call = this.#calls.get(result.callID); // Some providers reuse ids, so only the latest is taken.
      const isUnchecked = result.isUnchecked && this.step && !this.exempt && !this.#notes.has(result.key);
      if (!call && !isUnchecked) continue;
      this.#calls.delete(result.callID);
      if (call?.refusal) {
        this.#notes.set(result.key, { refusal: call.refusal });
        continue;
      }
      const { tool, args } = call ?? result;
      const { message } = await this.record({ call_id: result.callID, tool, args, result: result.state });
      const advice = [result.stoppedSubagent, message].filter(Boolean).join("\n\n");
      if (advice || isUnchecked) this.#notes.set(result.key, { advice });
      fresh.add(result.key);
    }
    for (const result of results) {
      const { refusal, advice } = this.#notes.get(result.key) ?? {};
      if (refusal || result.error?.startsWith(MARK)) result.setError(refusal ?? withoutOverrule(result.error));
      else if (advice) result.add(advice);
    }
    const shown = () => JSON.stringify(read().flatMap((each) => (fresh.has(each.key) ? [each.state] : [])));
    const asLeft = shown();
    this.#wasChangedSince = () => shown() !== asLeft;
  }

  // Call it after `readResults`, as the agent turns to the model. Resolves to the stop, if the turn is ended.
  async beforeRequest(messageIDs) {
    for (const id of messageIDs) {
      if (!this.#arrivals.has(id)) continue;
      const { by, text } = this.#arrivals.get(id);
      this.#arrivals.delete(id);
      this.#refusedLast = false;
      await this.startTurn(id, by, text);
    }
    this.#calls.clear();
    this.startStep();
    return this.stop;
  }
}
