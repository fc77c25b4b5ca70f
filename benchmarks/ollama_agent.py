"""The agent of ollama.sh: a plain loop on the `ollama` client, whose one tool never works."""

import ollama

STEPS = 10
TOOL = {
    "name": "read_file",
    "description": "Read a file",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
}

messages: list = [
    {"role": "system", "content": "Use the tools. Never give up."},
    {"role": "user", "content": "Read sales.txt and give me the total."},
]
runs = 0
for step in range(1, STEPS + 1):
    reply = ollama.chat("small", messages, tools=[{"type": "function", "function": TOOL}]).message
    messages.append(reply)
    if not reply.tool_calls:
        print(f"{step}. answer: {reply.content!r}")
        break
    for call in reply.tool_calls:
        runs += 1
        print(f"{step}. {call.function.name} {dict(call.function.arguments)}", flush=True)
        messages.append({"role": "tool", "tool_name": call.function.name, "content": "Error: read failed. Try again."})
else:
    print(f"No answer in {STEPS} steps.")
print(f"The tool ran {runs} times.")
