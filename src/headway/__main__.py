"""The `headway` command. What an agent program runs goes round the command line library, which is slow to import."""

import sys


def main() -> None:
    command, args = sys.argv[1:2], sys.argv[2:]
    if command == ["hook"] and "--help" not in args:
        from headway._hosts import client

        client.main(args)
    elif command == ["serve"] and "--help" not in args:
        from headway._hosts import serve

        serve.main(args)
    else:
        from headway._cli import app

        app(prog_name="headway")


if __name__ == "__main__":
    main()
