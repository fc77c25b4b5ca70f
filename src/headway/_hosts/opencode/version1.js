// The hooks of opencode 1.
import { Recent, shared, withoutJunk } from "../session.js";
import { sessionsIn, withoutOverrule } from "./steps.js";

const TOAST_MS = 10_000;

export async function server({ client, directory }) {
  // Installed for both the user and the project, it is loaded twice, and would count each call twice.
  const served = (globalThis[Symbol.for("headway opencode clients")] ??= new WeakSet());
  if (served.has(client)) return {};
  served.add(client);

  const { child, sessions } = shared(LAUNCH);
  const toast = child.safely((message) =>
    client.tui.showToast({ body: { message, variant: "warning", duration: TOAST_MS } }),
  );
  const sessionOf = sessionsIn(directory, (_, line) => toast(line));
  const kinds = new Recent(); // Part id: "text" or "reasoning".
  let allowsRepeats = () => false;

  // The line stays in the chat, in a message that opencode keeps from the model. Without `choices`, that message
  // would switch the session to the default agent and model.
  const showStop = child.safely((id, { stop, choices }, kind) => {
    if (stop.told) return;
    stop.told = true;
    const parts = [{ type: "text", text: stop.line, ignored: true, metadata: { headway: kind } }];
    return client.session.prompt({ path: { id }, body: { ...choices, noReply: true, parts } });
  });

  const isStopped = child.safely(async ({ sessionID, agent, message }) => {
    const session = sessionOf(sessionID);
    session.isCompacting = false;
    if (agent !== message.agent) return false; // A title or a summary.
    session.exempt = allowsRepeats(agent);
    session.choices = { agent, model: message.model, variant: message.model?.variant };
    if (!session.stop) return false;
    await showStop(sessionID, session, "stop");
    return true;
  });

  const refusal = child.safely(async ({ tool, sessionID, callID }, { args }) => {
    const session = sessionOf(sessionID);
    // A call made by a code-mode script has the script's id before a slash. The model's call is the script.
    if (callID.includes("/") && session.isRunning(callID.slice(0, callID.lastIndexOf("/")), "execute")) return;
    const refused = await session.refusal(callID, tool, args);
    if (refused?.isFirst && refused.verdict.action === "refuse") toast(refused.verdict.line); // It hides errors.
    return refused?.error;
  });

  const resultOf = ({ id, callID, tool, state }) => ({
    key: id,
    callID,
    tool,
    state: { ...state, input: undefined, metadata: { exit: state.metadata?.exit } },
    error: state.error,
    // Of a sub-agent that was stopped, opencode gives no reason.
    stoppedSubagent: withoutOverrule(sessions.get(state.metadata?.sessionId)?.stop?.line ?? ""),
    setError: (text) => (state.error = text),
    add: (text) => (state[state.status === "error" ? "error" : "output"] += `\n\n${text}`),
  });

  return {
    // opencode's own check asks the person about three identical calls in one response, and fails a headless run.
    // Headway judges those calls, so the check is switched off, unless the user has set it.
    config: child.safely((config) => {
      const ours = (globalThis[Symbol.for("headway opencode permissions")] ??= new WeakSet());
      const theirs = ours.has(config.permission) ? undefined : config.permission?.doom_loop;
      allowsRepeats = (agent) => (config.agent?.[agent]?.permission?.doom_loop ?? theirs) === "allow";
      if (!theirs) ours.add((config.permission = { ...config.permission, doom_loop: "allow" }));
    }),

    "chat.message": child.safely(({ sessionID }, { message, parts }) => {
      child.start();
      if (parts.every((part) => part.ignored)) return;
      if (parts.some((part) => !part.synthetic)) sessionOf(sessionID).arrived(message.id, "person");
      else sessionOf(sessionID).arrived(message.id, "host", parts.find((part) => part.text)?.text);
    }),

    "experimental.session.compacting": child.safely(({ sessionID }) => {
      sessionOf(sessionID).isCompacting = true;
    }),

    "experimental.chat.messages.transform": child.safely(async (_, { messages }) => {
      const id = messages[0]?.info.sessionID;
      if (!id) return;
      const session = sessionOf(id);
      dropJunk(messages);
      const isSettled = (part) => part.type === "tool" && ["completed", "error"].includes(part.state.status);
      await session.readResults(() => messages.flatMap((message) => message.parts.filter(isSettled).map(resultOf)));
      if (!session.isCompacting) await session.beforeRequest(messages.map((message) => message.info.id));
    }),

    // This error ends the turn as an abort does, but leaves background sub-agents running. It gives no reason,
    // as opencode retries an error whose text has "500" or the like in it.
    "chat.params": async (request) => {
      if (await isStopped(request)) throw new DOMException("[headway] The turn is ended.", "AbortError");
    },

    "tool.execute.before": async (input, output) => {
      const error = await refusal(input, output);
      if (error) throw new Error(error);
    },

    event: child.safely(async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) {
        sessionOf(properties.info.id).parent = sessionOf(properties.info.parentID);
      } else if (type === "message.part.delta" && kinds.has(properties.partID)) {
        const { sessionID, messageID, partID, delta } = properties;
        const session = sessionOf(sessionID);
        session.feed(messageID, kinds.get(partID), delta, async () => {
          await showStop(sessionID, session, "cut");
          await client.session.abort({ path: { id: sessionID } });
        });
      } else if (type === "message.part.updated") {
        const { part } = properties;
        const session = sessionOf(part.sessionID);
        if (part.type === "text" || part.type === "reasoning") kinds.set(part.id, part.type);
        else if (part.type === "tool") session.calledIn = part.messageID;
        else if (part.type === "step-finish" && session.calledIn !== part.messageID && !session.exempt) {
          await session.endReply(part.messageID);
        }
      }
    }),
  };
}

// A response that was cut is followed by the line that says so.
function dropJunk(messages) {
  messages.forEach((message, index) => {
    const wasCut = messages[index + 1]?.parts.some((part) => part.metadata?.headway === "cut");
    if (!wasCut || message.info.role !== "assistant") return;
    message.parts = message.parts.filter((part) => part.type !== "reasoning");
    const last = message.parts.findLast((part) => part.type === "text");
    if (last) last.text = withoutJunk(last.text);
  });
}
