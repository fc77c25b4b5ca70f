// opencode's hooks, translated. opencode takes every export for a plugin, so there is one.
import { randomUUID } from "node:crypto";
import { noticeOf, Recent, shared } from "../child.js";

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
