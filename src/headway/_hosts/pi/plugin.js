// pi's events, translated. pi calls a step a "turn".
import { Session, shared, wordsOf } from "../session.js";

const STREAMS = { text_delta: "text", thinking_delta: "reasoning" };

export default function headway(pi) {
  const { child } = shared(LAUNCH);
  // Installed for both the user and the project, it is loaded twice. The first copy to hear of a session guards it.
  const guards = (globalThis[Symbol.for("headway pi sessions")] ??= new Map());
  const calls = new Map(); // Call id: this step's calls.
  let context;
  let refusedLast = false;

  const tell = (line) => (context.hasUI ? context.ui.notify(line, "warning") : console.error(line));
  const session = new Session(child, tell);

  function on(name, handler) {
    const guarded = (event, ctx) => {
      const id = ctx.sessionManager.getSessionId();
      if (!guards.has(id)) guards.set(id, pi);
      // A call that a script or another tool made has a parent. The model's call is the outer one.
      if (guards.get(id) !== pi || event.parentToolCallId) return;
      context = ctx;
      Object.assign(session, { conversation: `pi:${id}`, folder: ctx.cwd });
      return handler(event);
    };
    pi.on(name, child.safely(guarded));
  }

  function tellStop() {
    if (!session.stop.told) tell(session.stop.line);
    session.stop.told = true;
  }

  function endTurn() {
    tellStop();
    context.abort();
  }

  // Results are read here, as the model will get them. A call that was invalid, or blocked, shows nowhere else.
  async function onResult(message) {
    const call = calls.get(message.toolCallId);
    if (!call || call.isRefused) return;
    call.words = wordsOf(message);
    const result = { content: message.content, isError: message.isError };
    const verdict = await session.record({ call_id: message.toolCallId, tool: call.tool, args: call.args, result });
    if (!verdict.message) return;
    return { message: { ...message, content: [...message.content, { type: "text", text: `\n${verdict.message}` }] } };
  }

  async function onResponse(message) {
    if (message.stopReason !== "stop" || message.content.some((part) => part.type === "toolCall")) return;
    await session.endReply(session.step, wordsOf(message));
  }

  pi.on(
    "session_shutdown",
    child.safely((_, ctx) => void guards.delete(ctx.sessionManager.getSessionId())),
  );

  // An extension wakes an idle agent, as when a job has ended. Its other messages reset nothing.
  on("before_agent_start", async ({ messageType }) => {
    if (messageType === "custom") await session.startTurn(crypto.randomUUID(), "event");
  });

  on("message_end", async ({ message }) => {
    if (message.role === "toolResult") return onResult(message);
    if (message.role === "assistant") return onResponse(message);
    if (message.role === "user") await session.startTurn(crypto.randomUUID(), "person");
  });

  on("turn_end", ({ toolResults }) => {
    session.unseen ||= toolResults.some((each) => !wordsOf(each).startsWith(calls.get(each.toolCallId)?.words ?? ""));
  });

  // The model is about to be asked. Each call has its result by now, and any new message has had its effect.
  on("context", () => {
    calls.clear();
    session.startStep();
    if (session.stop) endTurn();
  });

  on("message_update", ({ assistantMessageEvent: { type, delta } }) => {
    if (type in STREAMS) session.feed(session.step, STREAMS[type], delta, endTurn);
  });

  on("tool_execution_start", ({ toolCallId, toolName, args }) => void calls.set(toolCallId, { tool: toolName, args }));

  on("tool_call", async ({ toolCallId, toolName, input }) => {
    // Its arguments as the model wrote them, and as the transcript has them. pi and other extensions rewrite `input`.
    const call = calls.get(toolCallId) ?? { tool: toolName, args: input };
    const verdict = await session.check({ call_id: toolCallId, tool: call.tool, args: call.args });
    if (verdict.action === "refuse" && !refusedLast) tell(verdict.line);
    refusedLast = call.isRefused = verdict.action !== "allow";
    if (!call.isRefused) return;
    // An abort tells a script by its exit status. But on screen it passes for Esc, so pi would notify nobody.
    const terminate = verdict.action === "stop" && context.hasUI;
    if (terminate) tellStop();
    return { block: true, reason: verdict.message, terminate };
  });
}
