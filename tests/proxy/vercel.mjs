// Four turns of an agent on the Vercel AI SDK. Prints the text of each, and how often the tool ran.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [folder, url, api, mode] = process.argv.slice(2);
const load = (name) => import(pathToFileURL(createRequire(`${folder}/`).resolve(name)));
const { generateText, streamText, stepCountIs, tool } = await load("ai");
const { createOpenAI } = await load("@ai-sdk/openai");
const { createAnthropic } = await load("@ai-sdk/anthropic");
const { z } = await load("zod");

const settings = { baseURL: `${url}/v1`, apiKey: `key-${process.pid}` };
const model = api === "messages" ? createAnthropic(settings)("m") : createOpenAI(settings)[api]("m");
const messages = [];
const turns = [];
for (const prompt of ["Do the job.", "Now the other one.", "Once more.", "And the last."]) {
  let ran = 0;
  const execute = async ({ path }) => (ran++, path === "a.txt" ? "no such file" : `the text of ${path}`);
  const each = tool({ inputSchema: z.object({ path: z.string() }), execute });
  messages.push({ role: "user", content: prompt });
  const result = await (mode === "stream" ? streamText : generateText)({
    model,
    messages,
    tools: { read: each, search: each },
    stopWhen: stepCountIs(40),
    maxRetries: 0,
    onError: ({ error }) => {
      console.error(error);
      process.exitCode = 1;
    },
  });
  messages.push(...(await result.responseMessages));
  turns.push({ text: await result.text, ran });
}
console.log(JSON.stringify(turns));
