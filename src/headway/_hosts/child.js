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
export class Recent extends Map {
  set(key, value) {
    this.delete(key);
    if (this.size >= MOST_REMEMBERED) this.delete(this.keys().next().value);
    return super.set(key, value);
  }
}

// One child and one set of sessions for the process, however many times the host evaluates the plugin.
export function shared(launch) {
  const key = Symbol.for(`headway ${JSON.stringify(launch)}`);
  return (globalThis[key] ??= { child: new Child(launch), sessions: new Recent() });
}

// What the person is told of a stop.
export function noticeOf(verdict) {
  return `Headway ended the turn: ${verdict.reason}.`;
}
