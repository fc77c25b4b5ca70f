"""The `headway` command. What an agent program runs goes round the command line library, which is slow to import."""

import sys


def main() -> None:
    command, args = sys.argv[1:2], sys.argv[2:]
    if command == ["hook"] and "--help" not in args:
        from headway._hosts import HOOKED, client

        if args and args[0] in HOOKED and args[1:] in ([], ["--project"]):
            client.main(args[0])
        else:  # With status 0, as a host may read any other as "block this call".
            print(f"headway hook: name one host, from {', '.join(HOOKED)}", file=sys.stderr)
    elif command == ["serve"] and "--help" not in args:
        from headway._hosts import serve

        serve.main(args)
    else:
        from headway._cli import app

        app(prog_name="headway")


if __name__ == "__main__":
    main()
