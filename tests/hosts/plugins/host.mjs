// Loads a plugin as its host would, and calls its hooks: node host.mjs KIND PLUGIN
// Each line of input is [hook, ...arguments]. Each line of output has what the hook returned or threw, its arguments
// as it left them, and what the plugin has asked of the host since the last line.
import { EventEmitter, on } from "node:events";
import { createInterface } from "node:readline";

// The plugin's timers show whether it is at work, as each request to its child has one. Those that hold back streamed
// text wait for `settle`, so that no test depends on how fast its own hooks follow each other.
const SETTLE_MS = 200;
const { setTimeout: start, clearTimeout: clear } = globalThis;
const [running, held] = [new Set(), []];
globalThis.setTimeout = (action, delay) => {
  if (delay === SETTLE_MS) return void held.push(action);
  const timer = start(() => (running.delete(timer), action()), delay);
  return running.add(timer), timer;
};
globalThis.clearTimeout = (timer) => (running.delete(timer), clear(timer));
const tick = () => new Promise((resolve) => start(resolve, 1));

async function settle() {
  for (const action of held.splice(0)) action();
  for (let quiet = 0; quiet < 10; quiet = running.size ? 0 : quiet + 1) await tick();
}

const [kind, path] = process.argv.slice(2);
const plugin = (await import(path)).default;
const directory = process.cwd();
const hooks = { settle };
const register = (name, hook) => void (hooks[name] = hook);
const asked = [];
const note = (globalThis.note = (what) => async (detail) => void asked.push([what, detail]));

// As another plugin would, after Headway's hook has returned.
let lastArguments;
hooks.withhold = (secret) => {
  const walk = (value) => {
    for (const [key, inner] of Object.entries(value ?? {})) {
      if (typeof inner === "string") value[key] = inner.replace(secret, "[withheld]");
      else if (typeof inner === "object") walk(inner);
    }
  };
  walk(lastArguments);
};

if (kind === "openclaw") {
  const api = {
    on: register,
    registerAgentToolResultMiddleware: (hook) => register("middleware", hook),
    logger: { warn: note("log") },
    runtime: { events: { onAgentEvent: (hook) => register("event", hook) } },
  };
  await import(`${process.env.HOME}/node_modules/openclaw/sdk.js`); // So that the plugin's import waits for no disk.
  plugin.register(api);
  // OpenClaw evaluates the module several times, and takes some hooks from one copy and some from another.
  const on = (name, hook) => name === "subagent_spawned" && register(name, hook);
  (await import(`${path}?again`)).default.register({ ...api, on });
} else if (kind === "pi") {
  const sessionManager = { getSessionId: () => "main" };
  const ctx = { cwd: directory, sessionManager, hasUI: true, ui: { notify: note("show") }, abort: note("abort") };
  const handlers = {};
  const on = (name, handler) => {
    (handlers[name] ??= []).push(handler);
    hooks[name] = async (event) => (await Promise.all(handlers[name].map((each) => each(event, ctx)))).find(Boolean);
  };
  // As when it is installed for both the user and the project.
  plugin({ on });
  (await import(`${path}?again`)).default({ on });
} else if (kind === "opencode") {
  const client = {
    tui: { showToast: ({ body }) => note("show")(body.message) },
    session: { abort: note("abort"), prompt: ({ body }) => note("show")(body.parts[0].text) },
  };
  Object.assign(hooks, await plugin.server({ client, directory }));
} else {
  const events = new EventEmitter();
  const stream = on(events, "event");
  let permissions = [{ action: "*", effect: "allow" }];
  hooks.permit = (rule) => void (permissions = [...permissions, rule]);
  hooks.event = (event) => (events.emit("event", { location: { directory }, ...event }), tick());
  await plugin.setup({
    location: { directory },
    agent: { get: async () => ({ data: { permissions } }) },
    tool: { hook: register },
    session: { hook: register, interrupt: note("abort"), synthetic: ({ description }) => note("show")(description) },
    event: {
      async *subscribe() {
        for await (const [event] of stream) yield event;
      },
    },
  });
}

for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  const reply = { args };
  try {
    reply.returned = await hooks[name](...args);
  } catch (error) {
    reply.threw = error.message;
  }
  lastArguments = args;
  console.log(JSON.stringify({ ...reply, asked: asked.splice(0) }));
}
