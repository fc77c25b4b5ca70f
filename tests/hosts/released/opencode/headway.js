// Written by `headway install`, which replaces any edits.
const LAUNCH = {"command": ["@PYTHON@", "-EP", "-m", "headway", "serve", "opencode"], "faultFile": "@HOME@/.local/state/headway/hosts/opencode.fault", "deadlineMs": 8000, "restMs": 30000};

// The Python child that does all the judging, spoken to in JSON lines. Nothing here throws or rejects:
// on any fault the answer is "allow", and the fault is left in a file for `headway doctor`.
import { spawn } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { createInterface } from "node:readline";

const ALLOW = { action: "allow" };
const MOST_REMEMBERED = 1000;

class Child {
  #launch;
  #process;
  #waiting = [];
  #restUntil = 0;

  constructor(launch) {
    this.#launch = launch;
  }

  ask(request) {
    return new Promise((resolve) => {
      const line = JSON.stringify({ version: 1, ...request });
      const child = this.start();
      if (!child) return resolve(ALLOW);
      const waiter = { resolve };
      // A busy host may have left the reply unread, so the pipe gets its turn before the verdict.
      const overdue = () => setTimeout(() => this.#waiting.includes(waiter) && this.#fail(child, late), 50);
      const late = `gave no answer in ${this.#launch.deadlineMs / 1000} seconds`;
      waiter.timer = setTimeout(overdue, this.#launch.deadlineMs);
      this.#waiting.push(waiter);
      child.stdin.write(`${line}\n`);
    }).catch((error) => {
      this.noteFault(error);
      return ALLOW;
    });
  }

  // The running child. After a fault there is none for a while, so that a hang costs one deadline, not one a call.
  start() {
    if (this.#process || Date.now() < this.#restUntil) return this.#process;
    const [python, ...args] = this.#launch.command;
    let child;
    try {
      child = this.#process = spawn(python, args, { windowsHide: true });
      let said = "";
      child.on("error", (error) => this.#fail(child, `did not start: ${error.message}`));
      child.on("close", (code, signal) => {
        this.#fail(child, `ended (${signal ?? `status ${code}`}) ${said.trim().split("\n").pop()}`);
      });
      child.stderr.on("data", (data) => (said = (said + data).slice(-1000)));
      createInterface({ input: child.stdout })
        .on("line", (line) => this.#take(child, line))
        .on("error", () => {});
      for (const pipe of [child.stdin, child.stdout, child.stderr]) {
        pipe.on("error", () => {}); // "close" follows.
        pipe.unref?.();
      }
      child.unref(); // The host may exit at any time. The child leaves when its input closes.
    } catch (error) {
      this.#fail(child, `did not start: ${error.message}`);
    }
    return this.#process;
  }

  // A hook that cannot throw, as hosts take that for a block.
  safely(hook) {
    return async (...given) => {
      try {
        return await hook(...given);
      } catch (error) {
        this.noteFault(error);
      }
    };
  }

  noteFault(fault) {
    try {
      mkdirSync(dirname(this.#launch.faultFile), { recursive: true, mode: 0o700 });
      writeFileSync(this.#launch.faultFile, `in the plugin: ${String(fault).trim().slice(0, 2000)}\n`);
    } catch {} // `doctor` tries the folder itself.
  }

  #take(child, line) {
    let reply;
    try {
      reply = JSON.parse(line);
    } catch {} // Something else in that Python printed it.
    if (child === this.#process && reply?.action) settle(this.#waiting.shift(), reply);
  }

  #fail(child, what) {
    if (child !== this.#process) return;
    this.#process = undefined;
    this.#restUntil = Date.now() + this.#launch.restMs;
    this.noteFault(`${this.#launch.command[0]} ${what}`);
    for (const waiter of this.#waiting.splice(0)) settle(waiter, ALLOW);
    if (child?.pid) child.kill("SIGKILL");
  }
}

function settle(waiter, reply) {
  clearTimeout(waiter?.timer);
  waiter?.resolve(reply);
}

// A map that forgets what was set longest ago, as a host may run for months.
class Recent extends Map {
  set(key, value) {
    this.delete(key);
    if (this.size >= MOST_REMEMBERED) this.delete(this.keys().next().value);
    return super.set(key, value);
  }
}

// One child and one set of sessions for the process, however many times the host evaluates the plugin.
function shared(launch) {
  const key = Symbol.for(`headway ${JSON.stringify(launch)}`);
  return (globalThis[key] ??= { child: new Child(launch), sessions: new Recent() });
}

// What the person is told of a stop.
function noticeOf(verdict) {
  return `Headway ended the turn: ${verdict.reason}.`;
}

// opencode's hooks, translated. opencode takes every export for a plugin, so there is one.
import { randomUUID } from "node:crypto";

export const Headway = async ({ client, directory }) => {
  // Installed for both the user and the project, it is loaded twice, and would count each call twice.
  const served = (globalThis[Symbol.for("headway opencode clients")] ??= new WeakSet());
  if (served.has(client)) return {};
  served.add(client);

  const { child, sessions } = shared(LAUNCH);

  function sessionOf(id) {
    const session = sessions.get(id) ?? { running: new Set(), notes: new Recent() };
    sessions.set(id, session);
    return session;
  }

  function ask(sessionID, fields) {
    const { turn, step } = sessionOf(sessionID);
    return child.ask({ conversation: `opencode:${sessionID}`, folder: directory, turn, step, ...fields });
  }

  const check = child.safely(async ({ tool, sessionID, callID }, { args }) => {
    const session = sessionOf(sessionID);
    // A call made by a code-mode script. The model's call is the script.
    if (session.running.has(callID.slice(0, Math.max(0, callID.lastIndexOf("/"))))) return;
    const verdict = await ask(sessionID, { op: "check", call_id: callID, tool, args });
    if (verdict.action === "allow") session.running.add(callID);
    else if (verdict.action === "stop") session.stop = { callID, notice: noticeOf(verdict) };
    return verdict.action === "allow" ? undefined : verdict.message;
  });

  // No after-hook fires for a tool that failed, so failures are read from the messages on their way to the model.
  async function reportFailures(sessionID, parts) {
    const session = sessionOf(sessionID);
    const latest = new Map(parts.map((part) => [part.callID, part])); // Some providers reuse ids.
    for (const callID of [...session.running]) {
      const { id, tool, state } = latest.get(callID) ?? {};
      if (state?.status !== "error") continue;
      session.running.delete(callID);
      const result = { status: "error", error: state.error };
      const { message } = await ask(sessionID, { op: "record", call_id: callID, tool, args: state.input, result });
      // Of a sub-agent that was stopped, opencode says only that it was cancelled.
      const stopped = sessions.get(state.metadata?.sessionId)?.stop?.notice;
      if (message || stopped) session.notes.set(id, [stopped, message].filter(Boolean).join("\n\n"));
    }
    // opencode stores none of this, and a provider's cache needs the same text every time.
    for (const { id, state } of parts) {
      const note = session.notes.get(id);
      if (note && !state.error.endsWith(note)) state.error += `\n\n${note}`;
    }
  }

  return {
    "chat.message": child.safely(({ sessionID }, { message, parts }) => {
      child.start();
      if (parts.every((part) => part.synthetic)) return; // A background sub-agent's report.
      Object.assign(sessionOf(sessionID), { turn: message.id, running: new Set(), stop: undefined });
    }),

    "experimental.chat.messages.transform": child.safely(async (_, { messages }) => {
      const sessionID = messages[0]?.info.sessionID;
      if (!sessionID) return;
      const parts = messages.flatMap((message) => message.parts).filter((part) => part.type === "tool");
      await reportFailures(sessionID, parts);
      sessionOf(sessionID).step = randomUUID();
    }),

    "tool.execute.before": async (input, output) => {
      const refusal = await check(input, output);
      if (refusal) throw new Error(refusal);
    },

    "tool.execute.after": child.safely(async ({ tool, sessionID, callID, args }, output) => {
      if (!sessionOf(sessionID).running.delete(callID) || !output) return;
      const result = { ...output, metadata: { exit: output.metadata?.exit } };
      const { message } = await ask(sessionID, { op: "record", call_id: callID, tool, args, result });
      if (!message) return;
      if (typeof output.output === "string") output.output += `\n\n${message}`;
      else output.content.push({ type: "text", text: message });
    }),

    // The turn is ended once the refusal is stored. Any sooner, and opencode would store "aborted" in its place.
    event: child.safely(async ({ event }) => {
      const part = event.type === "message.part.updated" ? event.properties.part : undefined;
      const stop = part?.state?.status === "error" ? sessions.get(part.sessionID)?.stop : undefined;
      if (!stop || stop.callID !== part.callID) return;
      stop.callID = undefined;
      await client.session.abort({ path: { id: part.sessionID } });
      await client.tui.showToast({ body: { message: stop.notice, variant: "warning" } });
    }),
  };
};
