// A client for `headway serve`, the Python child that does all the judging. Nothing here throws or rejects.
// On any fault the reply is "allow" with a `fault`, which is also left in a file for `headway doctor`.
import { spawn } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve as resolvePath } from "node:path";
import { createInterface } from "node:readline";

const UNGUARDED = {
  action: "allow",
  fault: "no answer from `headway serve`",
  notice: "[headway] Headway is not working, so calls run unguarded. To see why: headway doctor",
};

export class Child {
  // How often something was kept from the guard. It may have been an edit.
  faults = 0;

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
      if (!child) {
        this.faults++;
        return resolve(UNGUARDED);
      }
      const waiter = { resolve };
      // A busy host may not have read a reply that came in time, so let it read the pipe once more.
      const overdue = () => setTimeout(() => this.#waiting.includes(waiter) && this.#fail(child, late), 50);
      const late = `gave no answer in ${this.#launch.deadlineMs / 1000} seconds`;
      waiter.timer = setTimeout(overdue, this.#launch.deadlineMs);
      this.#waiting.push(waiter);
      child.stdin.write(`${line}\n`);
    }).catch((error) => {
      this.noteFault(error);
      return UNGUARDED;
    });
  }

  // Returns the running child. None is started for a while after a fault, so that a hang delays only one call.
  start() {
    if (this.#process || Date.now() < this.#restUntil) return this.#process;
    const [python, ...args] = this.#launch.command;
    let child;
    try {
      // In a process group of its own, so that a signal meant for the host is not taken for a fault.
      const options = { stdio: ["pipe", "pipe", "ignore"], windowsHide: true, detached: process.platform !== "win32" };
      child = this.#process = spawn(python, args, options);
      child.on("error", (error) => this.#fail(child, `did not start: ${error.message}`));
      child.on("close", (code, signal) => {
        // A service manager ends all of a host's processes at once. If the host lives on, it starts another child.
        if (signal === "SIGTERM" && child === this.#process && !this.#waiting.length) this.#process = undefined;
        this.#fail(child, `ended (${signal ?? `status ${code}`})`);
      });
      createInterface({ input: child.stdout })
        .on("line", (line) => this.#take(child, line))
        .on("error", () => {});
      for (const pipe of [child.stdin, child.stdout]) {
        pipe.on("error", () => {}); // "close" follows.
        pipe.unref?.();
      }
      child.unref(); // The host may exit at any time. The child leaves when its input closes.
    } catch (error) {
      this.#fail(child, `did not start: ${error.message}`);
    }
    return this.#process;
  }

  // Wraps a hook so that it never throws. Hosts block the call when a hook throws.
  safely(hook) {
    return async (...given) => {
      try {
        return await hook(...given);
      } catch (error) {
        this.noteFault(error);
      }
    };
  }

  // An error's message may quote a secret, which only Python could mask. So only its kind and place are kept.
  noteFault(error) {
    const place = String(error?.stack).match(/^\s+at .*:\d+:\d+\)?$/m)?.[0].trim() ?? "";
    this.#note(`${error?.name ?? "an error"} ${place}`);
  }

  #note(fault) {
    this.faults++;
    try {
      const state = process.env.XDG_STATE_HOME || join(homedir(), ".local", "state");
      const file = resolvePath(state, "headway", this.#launch.faultFile);
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      writeFileSync(file, `in the plugin: ${fault}\n`, { mode: 0o600 });
    } catch {} // `doctor` reports a folder that cannot be written to.
  }

  #take(child, line) {
    let reply;
    try {
      reply = JSON.parse(line);
    } catch {} // Not a reply: something else in that Python printed it.
    if (child === this.#process && reply?.action) settle(this.#waiting.shift(), reply);
  }

  #fail(child, what) {
    if (child !== this.#process) return;
    this.#process = undefined;
    this.#restUntil = Date.now() + this.#launch.restMs;
    this.#note(`${this.#launch.command[0]} ${what}`);
    for (const waiter of this.#waiting.splice(0)) settle(waiter, UNGUARDED);
    if (child?.pid) child.kill("SIGKILL");
  }
}

function settle(waiter, reply) {
  clearTimeout(waiter?.timer);
  waiter?.resolve(reply);
}
