"""`headway run`: a command, with a proxy for each model server that it may use."""

import os
from contextlib import AsyncExitStack, closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Final

import typer

from headway._cli.options import Store, store_as_given
from headway._cli.output import clear_errors, say
from headway._cli.proxy import Edit, MaxBody, OnStop, Refuse, require_extra
from headway._scan.display import counted

if TYPE_CHECKING:
    from ssl import SSLContext

    from headway._proxy.gateway import Gateway
    from headway._proxy.routes import Routing

_CERTIFICATES: Final = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
"""What the command may have trusted a company's own server by. OpenSSL reads SSL_CERT_FILE itself."""
_MOST_NAMED: Final = 3


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The agent, and its arguments.")],
    upstream: Annotated[
        str | None, typer.Option(metavar="URL", help="Send every SDK here. Else each goes where it would have gone.")
    ] = None,
    store: Store = None,
    edit: Edit = "auto",
    refuse: Refuse = "auto",
    on_stop: OnStop = "text",
    max_body_mb: MaxBody = 64,
) -> None:
    """Run a command with its model traffic guarded, as in `headway run -- python agent.py`."""
    with clear_errors():
        if os.name == "nt":
            raise ValueError("on Windows this command needs WSL; or use `headway proxy`")
        require_extra()
        import asyncio
        import logging

        from headway._cli import child
        from headway._proxy.gateway import Gateway
        from headway._proxy.routes import Routing
        from headway._proxy.upstream import upstream_url

        logging.disable()  # The screen is the command's.
        folder, url = os.getcwd(), store_as_given(store)
        routing = Routing(os.environ, None if upstream is None else upstream_url(upstream), command)
        with closing(Gateway(store=url, edit=edit, refuse=refuse, on_stop=on_stop, project=folder)) as gateway:
            try:
                status = asyncio.run(_guarded(command, gateway, routing, max_body_mb * 2**20))
            except child.NotStartedError as error:
                say(f"headway: {error}", err=True)
                status = error.status
    child.exit_as(status)


async def _guarded(command: list[str], gateway: "Gateway", routing: "Routing", most_bytes: int) -> int:
    from headway._cli import child
    from headway._proxy.server import Proxy

    is_off = (await gateway.guard_for()).policy.mode == "off"
    told, tls = list(gateway.notices), _trusting_what_the_command_does()
    say(*told, *(f"headway: {name} is left unguarded, as {why}." for name, why in routing.left.items()), err=True)
    async with AsyncExitStack() as stack:
        addresses = {}
        for route in routing.routes:
            proxy = Proxy(gateway, route, most_bytes, objection=partial(routing.objection, route))
            addresses[route] = await stack.enter_async_context(proxy.listening("127.0.0.1", 0, 1, tls))
        status = await child.run(command, routing.environment(addresses))
    parts = ["the guard is off, so nothing was judged"] if is_off else _what_it_did(gateway, routing)
    since = [f"headway: during the run: {line}" for line in gateway.notices if line not in told]
    since += [f"headway: {why}." for why in routing.held_back]
    with suppress(OSError):  # The terminal or the pipe may have gone, and the status must still get out.
        say(*since, f"headway: {'; '.join(parts)}.", err=True)
    return status


def _trusting_what_the_command_does() -> "SSLContext":
    import ssl

    context = ssl.create_default_context()
    for path in filter(None, map(os.environ.get, _CERTIFICATES)):
        with suppress(OSError):  # It may be for a program that the command never runs.
            context.load_verify_locations(path)
    return context


def _what_it_did(gateway: "Gateway", routing: "Routing") -> list[str]:
    total, parts = gateway.total, []
    within = total("guarded_within") - total("guarded_within", api="other")
    seen = total("requests") - total("requests", api="other") + total("unguarded", api="other") - within
    if seen:
        done = [
            f"{would}{_interventions(gateway, observed)}"
            for observed, would in (("false", ""), ("true", "only observed: "))
            if total("interventions", observed=observed)
        ]
        quiet = [] if total("unguarded") >= seen else ["no loop"]
        parts += [f"saw {counted(seen, 'model request')}", *(done or quiet)]
    elif routing.held_back:
        parts.append("sent no model request")
    elif not within:
        parts.append("saw no model traffic, so nothing was guarded; a base URL set in code or in a file goes round it")
        parts += [f"{name} was left unset, as it would override {other}" for name, other in routing.unset.items()]
    if asked := total("rescues"):
        parts.append(f"asked the model again {counted(asked, 'time')}")
    if within:
        parts.append(f"left {counted(within, 'request')} to an inner `headway run`")
    if unguarded := total("unguarded"):
        named = [*gateway.unjudged][:_MOST_NAMED] + ["others"] * (len(gateway.unjudged) > _MOST_NAMED)
        parts.append(f"could not guard {counted(unguarded, 'request')}: {', '.join(named)}")
    if failed := total("upstream_failures"):
        parts.append(f"the model server failed to answer {counted(failed, 'time')}")
    if faults := total("faults"):
        parts.append(f"let work go on past {counted(faults, 'fault')} of its own, the first in {gateway.first_fault}")
    return parts + ["see `headway log`"] * bool(total("interventions"))


def _interventions(gateway: "Gateway", observed: str) -> str:
    nouns = {"advice": "advised call", "refusal": "refusal", "stop": "stop"}
    counts = {noun: gateway.total("interventions", kind=kind, observed=observed) for kind, noun in nouns.items()}
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count)
