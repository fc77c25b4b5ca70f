"""`headway proxy`."""

from pathlib import Path
from typing import Annotated, Literal

import typer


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
    edit: Annotated[
        Literal["auto", "always", "never"],
        typer.Option(help="When to add advice to requests. auto: unless signed thinking could be bound to them."),
    ] = "auto",
    refuse: Annotated[
        Literal["auto", "always", "never"],
        typer.Option(help="When to refuse a call, by renaming it. auto: for clients that are known to survive that."),
    ] = "auto",
    on_stop: Annotated[
        Literal["text", "error"], typer.Option(help="How a stopped turn ends: with a last reply, or with a 422.")
    ] = "text",
    max_body_mb: Annotated[int, typer.Option(metavar="N", min=1, help="A larger model request gets a 413.")] = 64,
    drain_seconds: Annotated[
        int, typer.Option(metavar="N", min=1, help="How long open requests get at SIGTERM.")
    ] = 120,
) -> None:
    """Guard any agent that speaks OpenAI's or Anthropic's API: give it this proxy as its base URL."""
    import asyncio
    import logging

    from headway._policy import Policy
    from headway._proxy.gateway import Gateway

    try:
        try:
            from headway._proxy.server import Proxy
            from headway._proxy.upstream import upstream_url
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(f"the proxy needs {error.name}; install Headway's `proxy` extra") from None
        url = upstream_url(upstream)
        chosen = Policy.load(policy) if policy else None
        gateway = Gateway(chosen, store=store, edit=edit, refuse=refuse, on_stop=on_stop)
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        logging.getLogger("headway").setLevel(logging.INFO)

        def ready(address: str) -> None:
            typer.echo(f"headway: listening on {address}, in front of {url.origin()}", err=True)
            typer.echo(f"headway: use OPENAI_BASE_URL={address}/v1 or ANTHROPIC_BASE_URL={address}", err=True)

        server = Proxy(gateway, url, max_body_mb * 2**20, allow_host or (), allow_origin or ())
        try:
            asyncio.run(server.serve(host or "127.0.0.1", port, drain_seconds, ready))
        finally:
            gateway.close()
    except (ValueError, OSError, ModuleNotFoundError) as error:
        typer.echo(f"headway: {error}", err=True)
        raise typer.Exit(2) from None
