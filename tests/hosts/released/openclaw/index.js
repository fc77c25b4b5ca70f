// Written by `headway install`, which replaces any edits.
const LAUNCH = {"command": ["@PYTHON@", "-EP", "-m", "headway", "serve", "openclaw"], "faultFile": "@HOME@/.local/state/headway/hosts/openclaw.fault", "deadlineMs": 8000, "restMs": 30000};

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

// OpenClaw's hooks, translated.
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";

// A call made by the `tool_call` wrapper or by a code-mode script. The model's call is the outer one.
const INNER_CALL = "tool_search_code:";
// The run that a sub-agent's report starts in its parent.
const REPORT_RUN = "announce:";

// Loaded only when needed, so that a version of OpenClaw without them still gets refusals.
const harness = () => import("openclaw/plugin-sdk/agent-harness-runtime");
const transcripts = () => import("openclaw/plugin-sdk/session-transcript-runtime");

function register(api) {
  const { child, sessions } = shared(LAUNCH);
  // A transcript write made from inside a run is aborted with it.
  const outsideRun = AsyncLocalStorage.snapshot();

  function sessionOf(ctx) {
    const key = ctx.sessionKey ?? ctx.sessionId ?? ctx.runId;
    const session = sessions.get(key) ?? { id: ctx.sessionId ?? key, reported: new Set() };
    sessions.set(key, session);
    return session;
  }

  // A run is a turn. Only hooks that come before a call may start one: the others can arrive late.
  function enter(ctx) {
    const session = sessionOf(ctx);
    if (ctx.runId !== session.run) {
      Object.assign(session, { run: ctx.runId, step: undefined, reported: new Set(), end: undefined });
      // The id is fixed for the turn, as compaction may give the session another.
      const id = ctx.sessionId ?? session.id;
      if (!ctx.runId?.startsWith(REPORT_RUN)) Object.assign(session, { turn: ctx.runId, id });
    }
    return session;
  }

  function ask(op, event, ctx, fields) {
    const { id, turn, step } = sessionOf(ctx);
    const folder = ctx.agentId && api.runtime?.agent?.resolveAgentWorkspaceDir?.(api.config, ctx.agentId);
    const call = { call_id: event.toolCallId, tool: event.toolName, args: event.params ?? event.args };
    return child.ask({ op, conversation: `openclaw:${id}`, folder, turn, step, ...call, ...fields });
  }

  function record(event, ctx, isError) {
    // All of `details` could be large, or hold a cycle.
    const { status, exitCode, ok, success, timedOut, error } = event.result?.details ?? {};
    const details = { status, exitCode, ok, success, timedOut, error: Boolean(error) };
    return ask("record", event, ctx, { result: { content: event.result?.content ?? event.error, details, isError } });
  }

  // The run is aborted as it turns to the model again. By then every call of the step has its result stored.
  const endTurn = child.safely(async (verdict, ctx, step) => {
    const session = sessionOf(ctx);
    const { abortAgentHarnessRun } = await harness();
    if (session.end || session.run !== ctx.runId) return;
    let ended = false;
    session.end = () => {
      if (ended) return;
      ended = true;
      abortAgentHarnessRun(ctx.sessionId);
      outsideRun(tellPerson, noticeOf(verdict), ctx);
    };
    // Another runtime reports no model calls, and the verdict on an invalid call can come after the next one.
    if (!step || step !== session.step) setTimeout(child.safely(session.end), 0);
  });

  const tellPerson = child.safely(async (text, { agentId, sessionKey, sessionId }) => {
    api.logger.warn(text);
    const { appendAssistantMirrorMessageByIdentity } = await transcripts();
    await appendAssistantMirrorMessageByIdentity({ agentId, sessionKey, sessionId, text });
  });

  api.on(
    "model_call_started",
    child.safely((_, ctx) => {
      const session = enter(ctx);
      session.step = randomUUID();
      session.end?.();
      child.start();
    }),
  );

  api.on(
    "before_tool_call",
    child.safely(async (event, ctx) => {
      if (event.toolCallId?.startsWith(INNER_CALL)) return;
      const session = enter(ctx);
      const verdict = await ask("check", event, ctx);
      if (verdict.action === "allow") return;
      session.reported.add(event.toolCallId);
      if (verdict.action === "stop") await endTurn(verdict, ctx, session.step);
      return { block: true, blockReason: verdict.message };
    }),
  );

  api.registerAgentToolResultMiddleware(
    child.safely(async (event, ctx) => {
      sessionOf(ctx).reported.add(event.toolCallId);
      const { message } = await record(event, ctx, event.isError);
      if (!message) return;
      return { result: { ...event.result, content: [...event.result.content, { type: "text", text: message }] } };
    }),
    { runtimes: ["openclaw"] },
  );

  // The only hook for an unknown tool or bad arguments. It cannot change the result, so advice follows as a message.
  api.on(
    "after_tool_call",
    child.safely(async (event, ctx) => {
      const session = sessionOf(ctx);
      if (event.toolCallId?.startsWith(INNER_CALL) || session.reported.delete(event.toolCallId)) return;
      if (session.run !== ctx.runId) return;
      const { step } = session;
      const verdict = await record(event, ctx, Boolean(event.error));
      if (verdict.action === "stop") await endTurn(verdict, ctx, step);
      else if (verdict.message) (await harness()).queueAgentHarnessMessage(ctx.sessionId, verdict.message);
    }),
  );
}

export default { id: "headway", name: "Headway", register };
