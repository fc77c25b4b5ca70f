// OpenClaw's hooks, translated. REPORT_RUN, SOURCES and SHORTEST_WAIT_SECONDS come from hook.py.
import { AsyncLocalStorage } from "node:async_hooks";
import { Recent, Session, shared, withoutJunk, wordsOf } from "../session.js";

// Begins the id of a call made by the `tool_call` wrapper or by a code-mode script. The model's call is the outer one.
const INNER_CALL = "tool_search_code:";
// Is in the id of the run that writes a summary, in the middle of another run.
const COMPACTION_RUN = ":compaction:";
// The key of a session that is made anew for each heartbeat or each run of a cron job, less the part that changes.
const SCHEDULED_SESSION = /^.*:cron:[^:]+|^.*:heartbeat$/;
// Is in what OpenClaw tells a channel after a run was aborted. It goes on: "Please try again."
const NO_REPLY = "couldn't produce or deliver a reply";
const STREAMS = { assistant: "text", thinking: "reasoning" };

// Loaded only when needed, so that a version of OpenClaw without them still gets refusals.
const harness = () => import("openclaw/plugin-sdk/agent-harness-runtime");
const sessionStore = () => import("openclaw/plugin-sdk/session-store-runtime");
const transcripts = () => import("openclaw/plugin-sdk/session-transcript-runtime");

function register(api) {
  const state = shared(LAUNCH);
  const { child, sessions } = state;
  // A transcript write made from inside a run is aborted with it.
  const outsideRun = AsyncLocalStorage.snapshot();

  const keyOf = (ctx) => ctx.sessionKey ?? ctx.sessionId ?? ctx.runId;

  function sessionOf(ctx) {
    const session = sessions.get(keyOf(ctx)) ?? new Session(child, (line) => tell(session, line));
    sessions.set(keyOf(ctx), session);
    return session;
  }

  // Only hooks that come before a call may start a run: the others can arrive late.
  function enter(ctx) {
    const session = sessionOf(ctx);
    const previous = session.run;
    if (previous?.id === ctx.runId) return session;
    const { agentId, sessionKey, sessionId } = ctx;
    session.run = { id: ctx.runId, where: { agentId, sessionKey, sessionId }, reported: new Map(), lines: [] };
    session.step = undefined;
    (state.runs ??= new Recent()).set(ctx.runId, session);
    listen();
    session.folder = agentId && api.runtime?.agent?.resolveAgentWorkspaceDir?.(api.config, agentId);
    // A message that came during the last run may have been queued for this one.
    const by = ctx.runId.startsWith(REPORT_RUN) ? "event" : (session.message?.by ?? previous?.interruptedBy);
    // Compaction may give the session another id, which must not lose the turn's history.
    if (!session.conversation || (by !== "event" && by !== "host")) {
      session.conversation = `openclaw:${sessionKey?.match(SCHEDULED_SESSION)?.[0] ?? sessionId ?? keyOf(ctx)}`;
    }
    session.message = undefined;
    session.startTurn(ctx.runId, by);
    const idle = (Date.now() - previous?.endedAt) / 1000;
    if (by === "host" && idle >= SHORTEST_WAIT_SECONDS) session.waited(idle);
    return session;
  }

  // A message that came in mid-run starts its turn at the next step.
  function takeMessage(session) {
    const { message } = session;
    if (!message) return;
    session.message = undefined;
    if (message.by === "person") session.run.interruptedBy = "person";
    session.startTurn(message.id, message.by);
  }

  function record(session, event, isError) {
    const call = { call_id: event.toolCallId, tool: event.toolName, args: event.params ?? event.args };
    return session.record({ ...call, result: { ...resultOf(event), isError } });
  }

  // Aborts the run if the turn is ended. The abort is loaded first, so that it can come before the model is asked.
  function endIfStopped(session) {
    const { run, stop } = session;
    if (!stop || run.aborted || !state.abort) return;
    run.aborted = true;
    run.refusal = undefined;
    if (!stop.told) tell(session, stop.line);
    stop.told = true;
    if (!run.endedAt) state.abort(run.where.sessionId); // Or it would hit the next run.
    if (!run.wasCut) writeLines(run); // At once, as `--local` exits with the run. A cut response is stored first.
  }

  // Under OpenClaw's own runtime the abort waits for the next model call, when each call of the step has its result.
  // `now()` is asked after the loading, as the model may have been called by then.
  const prepareEnd = child.safely(async (session, { now }) => {
    const { run } = session;
    state.abort ??= (await harness()).abortAgentHarnessRun;
    const end = child.safely(() => session.run === run && endIfStopped(session));
    if (now()) setTimeout(end, 0);
  });

  // The log has the line at once. The chat has it when the run is over, as a write during one would derail it.
  function tell(session, line) {
    session.run.lines.push(line);
    if (session.run.endedAt) writeLines(session.run);
    api.logger.warn(line);
  }

  // After an abort, OpenClaw starts a new main session if the transcript was written later than the session's entry.
  // That would lose the conversation, so the entry is written too.
  const writeLines = child.safely(({ lines, where }) =>
    outsideRun(async () => {
      const texts = lines.splice(0);
      if (!texts.length) return;
      const { patchSessionEntry } = await sessionStore();
      const { appendAssistantMirrorMessageByIdentity } = await transcripts();
      for (const text of texts) await appendAssistantMirrorMessageByIdentity({ ...where, text });
      await patchSessionEntry({ ...where, update: () => ({ updatedAt: Date.now() }) });
    }),
  );

  // Whoever asked through a channel, such as Telegram, is told the true cause. They may be a stranger,
  // so the text quotes no command.
  api.on(
    "reply_payload_sending",
    child.safely(({ payload, sessionKey }) => {
      const stop = sessions.get(sessionKey)?.stop;
      if (stop && payload.text?.includes(NO_REPLY)) return { payload: { ...payload, text: stop.final } };
    }),
  );

  api.on(
    "model_call_started",
    child.safely((_, ctx) => {
      if (!ctx.runId || ctx.runId.includes(COMPACTION_RUN)) return;
      const session = enter(ctx);
      session.run.endedAt = undefined; // A run that failed may go on with another model.
      takeMessage(session);
      session.startStep();
      endIfStopped(session);
    }),
  );

  api.on(
    "before_tool_call",
    child.safely(async (event, ctx) => {
      // A call with no run comes from a script or a person, as by `POST /tools/invoke`.
      if (!ctx.runId || event.toolCallId?.startsWith(INNER_CALL)) return;
      const session = enter(ctx);
      const { run } = session;
      if (!session.step) takeMessage(session); // Other runtimes report no steps.
      const verdict = await session.check({ call_id: event.toolCallId, tool: event.toolName, args: event.params });
      if (verdict.action === "allow") return;
      run.reported.set(event.toolCallId, undefined);
      if (verdict.action === "stop") await prepareEnd(session, { now: () => !session.step });
      else run.refusal ??= verdict.line;
      return { block: true, blockReason: verdict.message };
    }),
  );

  api.registerAgentToolResultMiddleware(
    child.safely(async (event, ctx) => {
      const session = sessionOf(ctx);
      if (!session.run) return;
      session.run.reported.set(event.toolCallId, wordsOf(event.result));
      const { message } = await record(session, event, event.isError);
      if (!message) return;
      return { result: { ...event.result, content: [...event.result.content, { type: "text", text: message }] } };
    }),
    { runtimes: ["openclaw"] },
  );

  // The only hook for an unknown tool, bad arguments, a denied call, or any result under another runtime.
  // It cannot change the result, so advice follows as a message.
  api.on(
    "after_tool_call",
    child.safely(async (event, ctx) => {
      if (!ctx.runId || event.toolCallId?.startsWith(INNER_CALL)) return;
      const session = sessionOf(ctx);
      const { run, step } = session;
      if (run?.id !== ctx.runId) return;
      const recorded = run.reported.get(event.toolCallId);
      if (run.reported.delete(event.toolCallId)) {
        if (recorded === undefined) return;
        session.unseen ||= !wordsOf(event.result).startsWith(recorded);
        if (event.params?.code?.includes?.("setTimeout")) session.waited(event.durationMs / 1000);
        return;
      }
      const verdict = await record(session, event, Boolean(event.error));
      if (verdict.action === "stop") await prepareEnd(session, { now: () => !step || step !== session.step });
      else if (verdict.message) (await harness()).queueAgentHarnessMessage(ctx.sessionId, verdict.message);
    }),
  );

  api.on(
    "subagent_spawned",
    child.safely((_, ctx) => {
      sessionOf({ sessionKey: ctx.childSessionKey }).parent = sessionOf({ sessionKey: ctx.requesterSessionKey });
    }),
  );

  // Unlike the hooks for a prompt or a reply, this one needs no grant in the settings. It must not be async.
  api.on("before_message_write", ({ message }, ctx) => {
    try {
      if (!ctx.sessionKey) return;
      if (message.role === "user") return noteMessage(sessionOf(ctx), message);
      if (message.role === "assistant") return judgeResponse(sessionOf(ctx), message);
    } catch (error) {
      child.noteFault(error);
    }
  });

  function noteMessage(session, { idempotencyKey: id, provenance }) {
    // Advice and OpenClaw's nudges have no key, and one message may be written twice.
    if (!id || id === session.lastMessageId) return;
    session.lastMessageId = id;
    child.start();
    const isTask = provenance && session.parent && session.parent === sessions.get(provenance.sourceSessionKey);
    const isTyped = !provenance || provenance.kind === "external_user";
    const by = isTask ? undefined : isTyped ? "person" : (SOURCES[provenance.sourceTool] ?? "host");
    if (session.message?.by !== "person") session.message = { id, by };
  }

  function judgeResponse(session, message) {
    const { run } = session;
    if (!run || run.endedAt || message.provider === "openclaw") return; // The last is a line of ours, or the like.
    if (run.wasCut)
      return { message: { ...message, content: [{ type: "text", text: withoutJunk(wordsOf(message)) }] } };
    if (message.stopReason !== "stop" || message.content.some((part) => part.type === "toolCall")) return;
    // The stream that plugins see may be held back or filtered, so the reply is given whole.
    const judged = session.endReply(session.step, wordsOf(message));
    judged.then(({ action }) => action === "stop" && prepareEnd(session, { now: () => false }));
  }

  // The plugin is registered several times in one process. Only the registration that got the latest run listens.
  const listen = child.safely(() => {
    if (state.listener === api) return;
    state.listener = api;
    state.stopListening?.();
    state.stopListening = api.runtime.events.onAgentEvent(onEvent);
  });

  const onEvent = child.safely(async ({ runId, stream, data }) => {
    const session = state.runs.get(runId);
    if (session?.run.id !== runId || !runId) return;
    const { run, step } = session;
    if (stream === "lifecycle" && ["end", "error"].includes(data.phase)) {
      run.endedAt = Date.now();
      if (run.refusal) tell(session, run.refusal);
      run.refusal = undefined;
      await writeLines(run);
    } else if (stream in STREAMS && step && data.delta) {
      session.feed(step, STREAMS[stream], data.delta, () => {
        run.wasCut = step === session.step;
        return prepareEnd(session, { now: () => true });
      });
    }
  });
}

// Under the `claude-cli` runtime a result is bare text, or a bare list of blocks.
function resultOf({ result, error }) {
  if (typeof result === "string" || Array.isArray(result)) return { content: result };
  // All of `details` could be large, or hold a cycle.
  const { status, exitCode, ok, success, timedOut, error: failure } = result?.details ?? {};
  return {
    content: result?.content ?? error,
    details: { status, exitCode, ok, success, timedOut, error: Boolean(failure) },
  };
}

export default { id: "headway", name: "Headway", register };
