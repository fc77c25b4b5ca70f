"""As much of Telegram's Bot API as OpenClaw needs for one private chat, on loopback."""

import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

USER = 7
_CHAT = {"chat": {"id": USER, "type": "private"}, "from": {"id": USER, "is_bot": False, "first_name": "Ada"}}


class Telegram(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []
        """The texts that the bot has sent."""
        self._updates = []
        Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def say(self, text):
        number = len(self._updates) + 1
        self._updates.append({"update_id": number, "message": _message(number, text)})

    def result_of(self, method, given):
        if method == "getMe":
            return {"id": 1, "is_bot": True, "first_name": "Bot", "username": "a_bot"}
        if method == "getUpdates":
            time.sleep(0.5)
            return [update for update in self._updates if update["update_id"] >= given.get("offset", 0)]
        if method == "sendMessage":
            self.received.append(given["text"])
            return _message(100 + len(self.received), given["text"])
        return {"url": ""} if method == "getWebhookInfo" else True


def _message(number, text):
    return {"message_id": number, "date": int(time.time()), "text": text, **_CHAT}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers.get("content-length") or 0)) or "{}")
        body = json.dumps({"ok": True, "result": self.server.result_of(self.path.rpartition("/")[2], given)}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass
