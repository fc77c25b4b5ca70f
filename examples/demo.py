"""A scripted model that asks for `date +%S` for ever, and the guard that cuts it off.

The command really runs, and no two answers are alike.
"""

import logging
import subprocess
import time
from itertools import count

from headway import Guard


def model():
    """Stands in for a model that takes a second to think, and ignores whatever it is told."""
    time.sleep(1)
    return "exec", {"command": "date +%S"}


def run_tool(args):
    return subprocess.run(args["command"].split(), capture_output=True, text=True, check=True).stdout.strip()


def main():
    logging.getLogger("headway").setLevel(logging.ERROR)  # The demo prints each intervention itself.
    chat = Guard().conversation("demo")
    chat.start_turn()
    for number in count(1):
        tool, args = model()
        verdict = chat.check(tool, args)
        if verdict.action == "allow":
            result = run_tool(args)
            if advice := chat.record(result, call_id=verdict.call_id).message:
                result += "\n" + advice
        else:
            result = verdict.message
        print(
            f"{number:2}  {verdict.action:6}  {args['command']}  ->", result.replace("\n", "\n" + " " * 12), flush=True
        )
        if chat.stopped:
            print(f"\nThe turn was ended by {chat.stopped.rule}: {chat.stopped.reason}.")
            return


if __name__ == "__main__":
    main()
