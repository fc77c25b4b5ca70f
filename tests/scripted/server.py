"""The HTTP server. It gives each request to the script that the latest prompt names."""

import json
import re
import select
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.scripted.apis import anthropic, gemini, openai_chat, openai_responses
from tests.scripted.scripts import Reply, Script

_APIS = {
    "/chat/completions": openai_chat,
    "/responses": openai_responses,
    "/messages": anthropic,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
}
_MARK = r"\(script \d+\)"


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # The default of 5 would stall or reset many clients that connect at once.


class ScriptedModel:
    def __init__(self):
        self.requests = []
        self.rejected = []
        """The requests that were turned down, as a provider would, for a tool call with no result."""
        self.hung_up = []
        """The requests whose paced stream the client closed before its end."""
        self._scripts = {}
        self._active = []
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def script(self, *steps, account=None):
        """A script for the conversation whose latest prompt holds its `mark`. After its steps it says "Done."."""
        with self._lock:
            script = Script(len(self._scripts) + 1, steps, account)
            self._scripts[script.mark] = script
        return script

    def answer(self, request):
        """The reply, or None for a request to reject."""
        with self._lock:
            self.requests.append(request)
            if request.unanswered:
                self.rejected.append(request)
                return None
            # After a compaction the mark may be left only in the summary, which opencode gives as the model's words.
            marks = re.findall(_MARK, "\n".join(request.prompts)) or re.findall(_MARK, request.text)
            if request.tools:
                self._active += marks[-1:]
            else:  # What is to be summarised may quote a sub-agent's prompt.
                marks = [mark for mark in self._active if mark in marks] or marks
            script = self._scripts.get(marks[-1]) if marks else None
        if script is None:
            return Reply(text="No script is named.")
        # A title or a summary. With the mark in it, the script outlives compaction.
        if not request.tools and script.account is None:
            return Reply(text=f"The job is under way. {script.mark}")
        return script.answer(request)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        if path.endswith(("/count_tokens", ":countTokens")):
            return self._send_json(200, {"input_tokens": 100, "totalTokens": 100})
        api = next((api for ending, api in _APIS.items() if path.endswith(ending)), None)
        if api is None:
            return self._send_error(404, f"Nothing is served at {path}.")
        request = api.read(body)
        request.model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        reply = self.server.model.answer(request)
        if reply is None:
            return self._send_error(400, f"These tool calls have no result: {', '.join(request.unanswered)}.")
        if reply.error:
            return self._send_error(reply.status, reply.error)
        streams = body.get("stream") or path.endswith(":streamGenerateContent")
        if streams and reply.pace:
            return self._send_slowly(request, list(map(_event, api.stream(reply, body))), reply)
        if streams:
            return self._send(200, "text/event-stream", "".join(map(_event, api.stream(reply, body))))
        return self._send_json(200, api.whole(reply, body))

    def handle(self):
        with suppress(ConnectionError):  # The client gave up waiting.
            super().handle()

    def do_GET(self):
        self._send_error(404, f"Nothing is served at {self.path}.")

    def log_message(self, *_):
        pass

    def _send_error(self, status, message):
        error = {"type": "invalid_request_error", "code": status, "message": message}
        self._send_json(status, {"type": "error", "error": error})

    def _send_json(self, status, value):
        self._send(status, "application/json", json.dumps(value))

    def _send_slowly(self, request, events, reply):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        try:
            for place, event in enumerate(events):
                is_due = reply.outlasts_the_client and place == len(events) // 2 + 1
                if is_due and select.select([self.connection], [], [], 60)[0]:
                    raise ConnectionError
                self.wfile.write(event.encode())
                time.sleep(reply.pace)
        except ConnectionError:
            self.server.model.hung_up.append(request)

    def _send(self, status, content_type, text):
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


def _event(value):
    if isinstance(value, str):
        return f"data: {value}\n\n"
    name = f"event: {value['type']}\n" if "type" in value else ""
    return f"{name}data: {json.dumps(value)}\n\n"
