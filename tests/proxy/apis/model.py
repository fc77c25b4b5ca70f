"""A scripted model behind Ollama's API, Gemini's, and the two others that carry calls in text.

It keeps no place in a script: each reply is worked out from the request, so that runs can share it.
"""

import base64
import json
import os
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import groupby
from types import SimpleNamespace

from tests.proxy.provider import Says
from tests.proxy.provider_apis import Chat, Messages, Rejected, pieces, require
from tests.proxy.test_server import sending

CHAT, MESSAGES, OLLAMA = "/v1/chat/completions", "/v1/messages", "/api/chat"
GEMINI, GEMINI_STREAM = "/v1beta/models/m:generateContent", "/v1beta/models/m:streamGenerateContent?alt=sse"


class Ollama:
    def check(self, body):
        waiting = 0
        for message in body["messages"]:
            require(isinstance(message.get("content", ""), str), "content must be a string")
            require(bool(waiting) == (message["role"] == "tool"), "each call needs one result")
            calls = message.get("tool_calls") or ()
            require(all(isinstance(call["function"]["arguments"], dict) for call in calls), "arguments are an object")
            waiting += len(calls) - (message["role"] == "tool")

    def whole(self, says, body):
        message = {"role": "assistant", "content": says.text} | ({"thinking": says.thinking} if says.thinking else {})
        calls = [
            {"id": os.urandom(4).hex(), "function": {"name": name, "arguments": args}} for name, args in says.calls
        ]
        end = {"done": True, "done_reason": "stop", "prompt_eval_count": 100, "eval_count": 10}
        head = {"model": body["model"], "created_at": "2026-01-01T00:00:00Z"}
        return head | {"message": message | ({"tool_calls": calls} if calls else {})} | end

    def events(self, whole):
        message, blank = whole["message"], {"role": "assistant", "content": ""}
        deltas = [{key: piece} for key in ("thinking", "content") for piece in pieces(message.get(key, ""), 5)]
        for delta in deltas + [{"tool_calls": [call]} for call in message.get("tool_calls", ())]:
            yield {"model": whole["model"], "created_at": whole["created_at"], "message": blank | delta, "done": False}
        yield whole | {"message": blank}


class Gemini:
    def __init__(self):
        self._signatures = set()

    def check(self, body):
        waiting = 0
        for role, contents in groupby(body["contents"], lambda content: content["role"]):
            contents = list(contents)
            require(all(content["parts"] for content in contents), "a content needs parts")
            parts = [part for content in contents for part in content["parts"]]
            require(sum("functionResponse" in part for part in parts) == waiting, "each call needs one result")
            calls = [part for part in parts if "functionCall" in part]
            waiting = len(calls)
            if role == "model" and calls:
                signature = calls[0].get("thoughtSignature", "")
                is_excused = signature == "skip_thought_signature_validator"
                require(is_excused or base64.urlsafe_b64decode(signature) in self._signatures, "a bad signature")

    def whole(self, says, body):
        parts = [{"text": says.thinking, "thought": True}] * bool(says.thinking) + [{"text": says.text}] * bool(
            says.text
        )
        calls = [{"functionCall": {"name": name, "args": args}} for name, args in says.calls]
        if calls:
            self._signatures.add(signature := os.urandom(18))
            calls[0]["thoughtSignature"] = base64.b64encode(signature).decode()
        candidate = {"content": {"role": "model", "parts": parts + calls}, "finishReason": "STOP", "index": 0}
        return {"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100, "totalTokenCount": 110}}

    def events(self, whole):
        for part in whole["candidates"][0]["content"]["parts"]:
            for each in [part | {"text": piece} for piece in pieces(part["text"])] if "text" in part else [part]:
                yield whole | {"candidates": [{"content": {"role": "model", "parts": [each]}}]}
        yield whole | {"candidates": [{"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}]}


def framed(path, event):
    if path == OLLAMA:
        return json.dumps(event).encode() + b"\n"
    name = f"event: {event['type']}\n" if path == MESSAGES else ""
    end = "\r\n\r\n" if "/models/" in path else "\n\n"
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}{end}".encode()


def post(proxy, path, body):
    with sending(proxy, path, json.dumps(body).encode()) as response:
        return SimpleNamespace(status=response.status, headers=response.headers, data=response.read())


def stream_type(path):
    return "application/x-ndjson" if path == OLLAMA else "text/event-stream"


class Model(ThreadingHTTPServer):
    """`reply(body)` gives a `Says`, a text, or the bytes of a stream in pieces."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.rejected = f"http://127.0.0.1:{self.server_port}", []
        self._apis, self._gemini = {CHAT: Chat(), MESSAGES: Messages(), OLLAMA: Ollama()}, Gemini()
        self.play("Done.")
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def api_at(self, path):
        return self._apis.get(path, self._gemini)

    def follow(self, reply):
        self.reply, self.seen, self.paths, self.sent = reply, [], [], b""

    def play(self, *replies):
        """The last is given for ever."""
        self.follow(lambda body: replies[min(len(self.seen), len(replies)) - 1])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, path = self.server, self.path
        body, api = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), model.api_at(path)
        model.seen.append(body)
        model.paths.append(path)
        try:
            api.check(body)
        except (Rejected, LookupError) as error:
            model.rejected.append(repr(error))
            return self.send_error(400)
        is_streamed, data = body.get("stream", path == OLLAMA) or "alt=sse" in path, model.reply(body)
        if not isinstance(data, list):
            whole = api.whole(Says(data) if isinstance(data, str) else data, body)
            data = [framed(path, each) for each in api.events(whole)] if is_streamed else [json.dumps(whole).encode()]
        model.sent = b"".join(data)
        with suppress(OSError):
            self.send_response(200)
            self.send_header("Content-Type", stream_type(path) if is_streamed else "application/json")
            self.end_headers()
            for piece in data:
                self.wfile.write(piece)
                time.sleep(0.001 * (len(data) < 10))  # So that a few pieces arrive apart.

    def log_message(self, *_):
        pass
