"""`headway proxy`, and the options that `headway run` shares."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from headway._cli.output import clear_errors, say

Edit = Annotated[
    Literal["auto", "always", "never"],
    typer.Option(help="When to add advice to requests. auto: unless signed thinking could be bound to them."),
]
Refuse = Annotated[
    Literal["auto", "always", "never"],
    typer.Option(help="When to refuse a call, by renaming it. auto: for clients that are known to survive that."),
]
OnStop = Annotated[
    Literal["text", "error"], typer.Option(help="How a stopped turn ends: with a last reply, or with a 422.")
]
MaxBody = Annotated[int, typer.Option(metavar="N", min=1, help="A larger model request gets a 413.")]


def require_extra() -> None:
    if find_spec("aiohttp") is None:
        raise ModuleNotFoundError(
            "this command needs aiohttp. In Headway's clone, run `pip install '.[proxy]'`, "
            "or `uv tool install --force '.[proxy]'` if you installed it with uv"
        )


def proxy(
    upstream: Annotated[str, typer.Option(metavar="URL", help="The model server. Each request's path goes to it.")],
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 8787,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Answer to this name too. It may be repeated.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Let pages from this origin call it. It may be repeated.")
    ] = None,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="A headway.toml.")] = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="URL", envvar="HEADWAY_STORE", help="redis://... for several proxies. Else in memory."),
    ] = None,
    edit: Edit = "auto",
    refuse: Refuse = "auto",
    on_stop: OnStop = "text",
    max_body_mb: MaxBody = 64,
    drain_seconds: Annotated[
        int, typer.Option(metavar="N", min=1, help="How long open requests get at SIGTERM.")
    ] = 120,
) -> None:
    """Guard any agent that speaks OpenAI's, Anthropic's, Ollama's or Gemini's API: give it this as its base URL."""
    with clear_errors():
        require_extra()
        import asyncio
        import logging
        from contextlib import closing

        from headway._policy import Policy
        from headway._proxy.gateway import Gateway
        from headway._proxy.server import Proxy
        from headway._proxy.upstream import Route, upstream_url

        url, chosen = upstream_url(upstream), Policy.load(policy) if policy else None
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("headway").setLevel(logging.INFO)

        def ready(address: str) -> None:
            say(
                f"headway: listening on {address}, in front of {url.origin()}",
                f"headway: use OPENAI_BASE_URL={address}/v1 or ANTHROPIC_BASE_URL={address}",
                f"headway: or OLLAMA_HOST={address} or GOOGLE_GEMINI_BASE_URL={address}",
                err=True,
            )

        async def serve(gateway: Gateway) -> None:
            await gateway.guard_for()  # So that a bad store or a pause is told of now.
            server = Proxy(gateway, Route(url), max_body_mb * 2**20, allow_host or (), allow_origin or ())
            await server.serve(host or "127.0.0.1", port, drain_seconds, ready)

        with closing(Gateway(chosen, store=store, edit=edit, refuse=refuse, on_stop=on_stop)) as gateway:
            asyncio.run(serve(gateway))
