"""The `headway` command."""


def main() -> None:
    from headway.cli import app

    app(prog_name="headway")


if __name__ == "__main__":
    main()
