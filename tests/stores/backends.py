"""Each store, with a way round Headway to what it holds."""

import itertools
import sqlite3
from contextlib import closing

from headway import Guard, Policy

_numbers = itertools.count()


class Backend:
    def url_with(self, option):
        """A busy machine must not pass for an outage, so the timeout is long unless a test sets it."""
        if "timeout" not in option and self.url != "memory://":
            option += "&timeout=30"
        return f"{self.url}{'&' if '?' in self.url else '?'}{option}"

    def guard(self, option="", **settings):
        return Guard(Policy(**settings), store=self.url_with(option))

    def chat(self, option="", **settings):
        return self.guard(option, **settings).conversation("chat")


class Memory(Backend):
    url = "memory://"


class Sqlite(Backend):
    def __init__(self, path):
        self.path = path
        self.url = f"sqlite:///{path}"

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            return connection.execute(statement, values).fetchall()

    def states(self):
        return [state for (state,) in self.sql("SELECT state FROM conversations")]

    def overwrite(self, state):
        self.sql("UPDATE conversations SET state = ?", state)

    def everything(self):
        return b"".join(file.read_bytes() for file in self.path.parent.glob(self.path.name + "*"))


class Redis(Backend):
    def __init__(self, server):
        self.server = server
        self.prefix = f"test-{next(_numbers)}:"
        self.url = f"{server.url}?prefix={self.prefix}"

    def stored_keys(self):
        """Each conversation's key, with the server that holds it."""
        return [(node, key) for node in self.server.primaries() for key in node.ask("KEYS", self.prefix + "[0-9]*")]

    def states(self):
        return [node.ask("GET", key) for node, key in self.stored_keys()]

    def overwrite(self, state):
        for node, key in self.stored_keys():
            node.ask("SET", key, state)

    def everything(self):
        log = self.server.primary_of(self.prefix + "log:1").ask("ZRANGE", self.prefix + "log:1", 0, -1)
        return b"".join([key for _, key in self.stored_keys()] + self.states() + log)
