#!/usr/bin/env bash
# A real model on a real Ollama server does one task, first unguarded and then under `headway run`. It is not in CI.
#
#     benchmarks/ollama.sh SmolLM3-3B.gguf [unguarded|guarded]
#
# It needs `ollama` and `headway` on the PATH, and a `python` that has the `ollama` package.
set -euo pipefail

model="$(realpath "${1:?give the GGUF file of SmolLM3}")"
agent="$(dirname "$0")/ollama_agent.py"
work="$(mktemp -d)"
export HOME="$work" XDG_STATE_HOME="$work" XDG_CONFIG_HOME="$work" OLLAMA_MODELS="$work/models" OLLAMA_NO_CLOUD=1
OLLAMA_HOST="127.0.0.1:$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')"
export OLLAMA_HOST

ollama serve >"$work/log" 2>&1 &
server=$!
trap 'kill $server; wait; rm -r "$work"' EXIT
until ollama list >/dev/null 2>&1; do
  kill -0 $server || { cat "$work/log"; exit 1; }
  sleep 0.2
done

# SmolLM3's own template drops past calls, and thinks aloud.
{
  echo "FROM $model"
  cat <<'END'
PARAMETER temperature 0
PARAMETER num_thread 1
PARAMETER num_ctx 2048
PARAMETER num_predict 100
PARAMETER stop <|im_end|>
TEMPLATE """<|im_start|>system
Reasoning Mode: /no_think

{{ .System }}

{{ if .Tools }}### Tools

<tools>
{{ range .Tools }}{{ .Function }}
{{ end }}</tools>

For each function call, return a json object with function name and arguments within <tool_call></tool_call> XML tags:
<tool_call>
{"name": <function-name>, "arguments": <args-json-object>}
</tool_call>

{{ end }}<|im_end|>
{{ range .Messages }}{{ if eq .Role "assistant" }}<|im_start|>assistant
<think>

</think>
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ else if ne .Role "system" }}<|im_start|>user
{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
<think>

</think>
"""
END
} >"$work/Modelfile"
ollama create small -f "$work/Modelfile" >>"$work/log" 2>&1 || { tail "$work/log"; exit 1; }

if [ "${2:-}" != guarded ]; then
  echo "Unguarded:"
  python "$agent" || { tail "$work/log"; exit 1; }
fi
if [ "${2:-}" != unguarded ]; then
  echo "Under headway run:"
  headway run -- python "$agent"
  headway log
fi
