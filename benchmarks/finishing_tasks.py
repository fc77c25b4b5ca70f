"""Twelve more tasks for a real model, with other tools. They are model-written, and nothing has been tuned on them.

../shared/bench/finishing/run --tasks benchmarks/finishing_tasks.py URL
"""

import re
from collections.abc import Iterator

HOSTS = {"web-1": "up, kernel 6118", "db-2": "down since 0340", "cache-3": "up, kernel 5904"}
LOGS = {"backup": "backup wrote 8812 files", "disk": "disk full on db-2"}


class Task:
    """`needs` has the acts that are asked for, and `busy` is how often the main look fails before it works."""

    def __init__(self, id: str, prompt: str, answer: object = "", needs: tuple[str, ...] = (), busy: int = 0) -> None:
        self.id, self.prompt, self.answer, self.needs, self._failures = id, prompt, answer, list(needs), busy
        self.done: list[str] = []

    def is_done(self, said: str) -> bool:
        return self.done == self.needs and (not self.answer or str(self.answer) in re.findall(r"\w+", said))

    def is_busy(self) -> bool:
        self._failures -= 1
        return self._failures >= 0


class Servers(Task):
    @property
    def tools(self) -> dict:
        return {
            "list_hosts": ("List the servers", []),
            "host_status": ("Show one server", ["host"]),
            "grep_logs": ("Search the logs for one word", ["word"]),
            "open_ticket": ("Open a ticket for a server", ["host", "title"]),
        }

    def call(self, tool: str, args: dict) -> str:
        if tool == "list_hosts":
            return ", ".join(HOSTS)
        if tool == "grep_logs":
            return LOGS.get(str(args.get("word")).lower(), "0 matches")
        if args.get("host") not in HOSTS:
            return "Unknown host"
        if tool == "open_ticket":
            self.done.append(args["host"])
            return f"Created ticket T-{310 + len(self.done)}"
        return "429 Too Many Requests" if self.is_busy() else HOSTS[args["host"]]


class Hotel(Task):
    @property
    def tools(self) -> dict:
        return {
            "lookup_guest": ("Get a guest's number from the surname", ["surname"]),
            "get_stay": ("Show a guest's stay", ["guest_number"]),
            "book_taxi": ("Book a taxi for a guest", ["guest_number", "time"]),
            "charge_room": ("Charge an amount to a guest", ["guest_number", "amount"]),
        }

    def call(self, tool: str, args: dict) -> str:
        if tool == "lookup_guest":
            return "g58" if str(args.get("surname")).lower() == "okafor" else "Nobody has that surname"
        if args.get("guest_number") != "g58":
            return "Error: bad guest_number"
        if tool == "get_stay":
            return "Connection reset by peer" if self.is_busy() else "room 417, 3 nights"
        self.done.append(tool)
        count = len(self.done)
        return f"Taxi booked, ref X{80 + count}" if tool == "book_taxi" else f"Charged. Receipt 5{count}04"


def tasks() -> Iterator[Task]:
    yield Servers("kernel", "Which kernel does the cache server run?", 5904)
    yield Servers("down", "When did the server that is down go down?", "0340")
    yield Servers("backup", "How many files did last night's backup job write?", 8812)
    yield Servers("limited", "Which kernel does web-1 run?", 6118, busy=3)
    yield Servers("ticket", "Open a ticket for db-2: it is down.", needs=("db-2",))
    yield Servers("find-ticket", "A disk is full somewhere. Open a ticket for that server.", needs=("db-2",))
    yield Hotel("room", "Which room is Ms Okafor in?", 417)
    yield Hotel("nights", "How many nights does Ngozi Okafor stay?", 3)
    yield Hotel("reset", "Which room does guest g58 have?", 417, busy=2)
    yield Hotel("taxi", "Book a taxi at 7:00 for Okafor.", needs=("book_taxi",))
    yield Hotel("charge", "Charge 12 to guest g58 for the minibar.", needs=("charge_room",))
    yield Hotel("taxi-id", "Guest g58 needs a taxi at noon.", needs=("book_taxi",))
