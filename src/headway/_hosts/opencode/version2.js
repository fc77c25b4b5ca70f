// The hooks of opencode 2.
import { shared, withoutJunk } from "../session.js";
import { sessionsIn, withoutOverrule } from "./steps.js";

// A line for the person is the description of a message with one of these texts. The model is not shown it.
const NOTICE = "[headway] A notice for the person.";
const CUT_NOTICE = "[headway] The last response was cut.";
const STREAMS = { "session.text.delta": "text", "session.reasoning.delta": "reasoning" };

export async function setup(host) {
  const { child, sessions } = shared(LAUNCH);
  const { directory } = host.location;
  const tell = (sessionID, description, text = NOTICE) =>
    host.session.synthetic({ sessionID, text, description, resume: false });
  const sessionOf = sessionsIn(directory, tell);

  async function readResults(request) {
    request.messages = withoutNotices(request.messages);
    await sessionOf(request.sessionID).readResults(() => resultsIn(request.messages));
  }

  const beforeRequest = child.safely(async (request) => {
    const session = sessionOf(request.sessionID);
    await readResults(request);
    const agent = await host.agent.get({ agentID: request.agent });
    session.exempt = agent.data.permissions.findLast((rule) => rule.action === "doom_loop")?.effect === "allow";
    // Events come late, and one may say that a report has lifted the stop.
    if (session.stop) await new Promise((resolve) => setTimeout(resolve, 50));
    const stop = await session.beforeRequest(request.messages.map((message) => message.id));
    // A sub-agent's failure is read by its parent's model, which must not learn how to overrule the guard.
    return stop && (session.parent ? withoutOverrule(stop.line) : stop.line);
  });

  const refusal = child.safely(async ({ sessionID, id, tool, input }) => {
    const session = sessionOf(sessionID);
    // A call made by a code-mode script has the script's id. The model's call is the script.
    return session.isRunning(id, "execute") ? undefined : (await session.refusal(id, tool, input))?.error;
  });

  const onEvent = child.safely(async ({ type, data, location }) => {
    // One server has many folders, each with its own copy of the plugin.
    if ((location?.directory ?? sessions.get(data?.sessionID)?.folder) !== directory) return;
    const { sessionID, assistantMessageID: response } = data;
    if (type in STREAMS) {
      sessionOf(sessionID).feed(response, STREAMS[type], data.delta, async ({ line }) => {
        await tell(sessionID, line, CUT_NOTICE);
        await host.session.interrupt({ sessionID });
      });
    } else if (type === "session.tool.input.started") {
      sessionOf(sessionID).calledIn = response;
    } else if (type === "session.step.ended") {
      const session = sessionOf(sessionID);
      if (session.calledIn !== response && !session.exempt) await session.endReply(response);
    } else if (type === "session.created" && data.parentID) {
      sessionOf(sessionID).parent = sessionOf(data.parentID);
    } else if (type === "session.inbox.enqueued" && data.item.type === "synthetic") {
      const by = sender(data.item.payload);
      if (by) sessionOf(sessionID).arrived(data.inboxID, by);
    }
  });

  await host.session.hook(
    "prompt",
    child.safely(({ sessionID, messageID }) => {
      child.start();
      sessionOf(sessionID).arrived(messageID, "person");
    }),
  );
  await host.session.hook("compaction", child.safely(readResults));
  // An error here ends the turn as a failure, which is shown. An interrupt would pass for success in `opencode run`.
  await host.session.hook("context", async (request) => {
    const line = await beforeRequest(request);
    if (line) throw new Error(line);
  });
  await host.tool.hook("execute.before", async (call) => {
    const error = await refusal(call);
    if (error) throw new Error(error);
  });

  const unloaded = new AbortController();
  child.safely(async () => {
    for await (const event of host.event.subscribe({ signal: unloaded.signal })) onEvent(event);
  })();
  return () => unloaded.abort();
}

// Who is behind a message that opencode wrote itself. Nothing, if it is no more than a "continue".
function sender({ text, description, metadata }) {
  if (metadata?.source === "goal") return description || text.includes("The user resumed") ? "person" : undefined;
  return metadata?.state ? "event" : undefined; // The state in which a background job ended.
}

function withoutNotices(messages) {
  const says = (message, ...texts) => message?.role === "user" && texts.includes(message.content[0]?.text);
  return messages.flatMap((message, index) => {
    if (says(message, NOTICE, CUT_NOTICE)) return [];
    if (message.role !== "assistant" || !says(messages[index + 1], CUT_NOTICE)) return [message];
    const text = withoutJunk(message.content.map((part) => (part.type === "text" ? part.text : "")).join(""));
    return [copyWith(message, { content: [{ type: "text", text }] })];
  });
}

function resultsIn(messages) {
  const results = [];
  let response;
  const latest = messages.findLast((message) => message.role === "assistant");
  messages.forEach((message, index) => {
    if (message.role === "assistant") response = message;
    if (message.role !== "tool") return;
    message.content.forEach(({ id, name, result: { type, value } }, place) => {
      const error = type === "error" ? value.error : undefined;
      const content = () =>
        type === "content" ? value : [{ type: "text", text: type === "text" ? value : JSON.stringify(value) }];
      // opencode may keep these messages for its next request, so they are replaced and not changed.
      const set = (result) => {
        const parts = messages[index].content;
        messages[index] = copyWith(messages[index], { content: parts.with(place, { ...parts[place], result }) });
      };
      const setError = (text) => set({ type, value: { ...value, error: { ...error, message: text } } });
      results.push({
        key: `${response?.id} ${id}`,
        callID: id,
        tool: name,
        args: {},
        state: error ? { status: "error", error } : { status: "completed", content: content() },
        error: error?.message,
        isUnchecked: response === latest && error?.type === "tool.input-json", // No hook fires for these.
        setError,
        add: (text) =>
          error
            ? setError(`${error.message}\n\n${text}`)
            : set({ type: "content", value: [...content(), { type: "text", text: `\n${text}` }] }),
      });
    });
  });
  return results;
}

const copyWith = (message, fields) => Object.assign(Object.create(Object.getPrototypeOf(message)), message, fields);
