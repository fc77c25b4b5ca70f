"""Where `headway run` sends each SDK: to the server that it would have used anyway, by way of a local port.

Each server gets a port of its own, and only the origin of a base URL changes. So no path decides where a key goes.
Where it is not certain which server that would have been, the variable is left as it is. An SDK's default is still only
a guess, so it gets no key but its own.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Final, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from aiohttp import web
from yarl import URL

from headway._folders import Environment, home_folder
from headway._proxy import keys
from headway._proxy.upstream import Route, is_local

OUTER_RUNS: Final = "HEADWAY_RUN"
"""The variable that lists the addresses of each `headway run` around a command."""


class Variable(NamedTuple):
    name: str
    server: str | None
    """The SDK's default. None if it has none, or works one out."""
    path: str = ""
    """What the SDK expects a base URL to end in."""
    hides: tuple[str, ...] = ()
    """Variables that LiteLLM or LangChain obeys only while this one is unset."""


VARIABLES: Final = (
    Variable("OPENAI_BASE_URL", "https://api.openai.com", "/v1", ("OPENAI_API_BASE",)),
    Variable("OPENAI_API_BASE", "https://api.openai.com", "/v1", ("OPENAI_BASE_URL", "AZURE_OPENAI_ENDPOINT")),
    Variable("ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
    Variable("ANTHROPIC_API_BASE", "https://api.anthropic.com", "", ("ANTHROPIC_BASE_URL",)),
    Variable("OLLAMA_HOST", "http://127.0.0.1:11434"),
    Variable("OLLAMA_API_BASE", "http://localhost:11434"),
    Variable("OLLAMA_BASE_URL", None, "/v1"),
    Variable("GOOGLE_GEMINI_BASE_URL", "https://generativelanguage.googleapis.com"),
    Variable("GEMINI_API_BASE", "https://generativelanguage.googleapis.com", "/v1beta"),
    Variable("GOOGLE_VERTEX_BASE_URL", None),
)
ISSUERS: Final = {
    "https://api.openai.com": keys.OPENAI,
    "https://api.anthropic.com": keys.ANTHROPIC,
    "https://generativelanguage.googleapis.com": keys.GOOGLE,
}
"""Of each default that is not on this machine."""
_GIVEN_A_VALUE: Final = r"""(?mx)
    ( (^[ \t]*|export[ ]|env[ .]) %(name)s [ ]*=       # NAME=...
    | %(name)s ["']\] [ ]*=                            # environ["NAME"] = ...
    | (env|get|setdefault)\(\s*["'] %(name)s ["'],     # getenv("NAME", ...)
    | %(name)s ["')\]]* [ ]*(or[ ]|\|\||\?\?|:-)       # env.NAME ?? ..., ${NAME:-...}
    ) (?!=|\s*(None|''|"{2}))
"""
_NOT_LOADED: Final = (".example", ".sample", ".template", ".envrc")


class Redirect(NamedTuple):
    route: Route
    path: str = ""
    login: str = ""
    """These two stay in the base URL, around the local address."""


class Routing:
    def __init__(self, environ: Environment, upstream: URL | None = None, command: Sequence[str] = ()) -> None:
        self._environ = environ
        self.redirects: dict[str, Redirect] = {}
        self.left: dict[str, str] = {}
        """Why each of these variables is left as it is."""
        self.unset: dict[str, str] = {}
        """The variable that each of these would have hidden. That is usual, and no cause for a warning."""
        self.held_back: dict[str, None] = {}
        """Why requests were not sent."""
        if upstream:
            route = self._route(upstream, adds_v1=True)
            self.redirects = {each.name: Redirect(route, each.path) for each in VARIABLES}
            return
        self._later = dict(_set_later(environ, command))
        for variable in VARIABLES:
            try:
                if redirect := self._redirect(variable):
                    self.redirects[variable.name] = redirect
            except ValueError as why:
                self.left[variable.name] = str(why)

    @property
    def routes(self) -> list[Route]:
        return list(dict.fromkeys(each.route for each in self.redirects.values()))

    def environment(self, addresses: Mapping[Route, str]) -> dict[str, str]:
        """For the command, given the local address of each route."""
        environ = dict(self._environ)
        for name, (route, path, login) in self.redirects.items():
            environ[name] = addresses[route].replace("://", f"://{login}") + path
        environ[OUTER_RUNS] = " ".join([*environ.get(OUTER_RUNS, "").split(), *addresses.values()])
        if any(value and name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name, value in environ.items()):
            either = environ.get("no_proxy") or environ.get("NO_PROXY", "")
            for name in ("no_proxy", "NO_PROXY"):
                hosts = environ.get(name) or either
                environ[name] = hosts if hosts == "*" else f"{hosts},127.0.0.1".lstrip(",")
        return environ

    def objection(self, route: Route, request: web.Request) -> str | None:
        issuer = ISSUERS.get(str(route.url)) if route.is_guess else None
        if issuer is None or keys.is_for(issuer, request):
            return None
        names = " and ".join(name for name, each in self.redirects.items() if each.route == route)
        why = (
            f"a request was not sent to {route.url.host}, as its key is missing or may be another server's. "
            f"That host was only a guess, with {names} unset. Export the URL that the program should use, "
            "or pass it to `headway run` as --upstream"
        )
        if request.method != "HEAD":  # A client warms its connection with one, and ignores the answer.
            self.held_back[why] = None
        return why

    def _redirect(self, variable: Variable) -> Redirect | None:
        """Raises with the reason to leave the variable."""
        if value := self._environ.get(variable.name, "").strip():
            if variable.name == "GOOGLE_VERTEX_BASE_URL" and value.endswith(".googleapis.com"):
                raise ValueError("the SDK would sign in differently at another address")
            return self._in_place_of(_ollama_url(value) if variable.name == "OLLAMA_HOST" else value)
        if variable.name in self._later:  # Ours would win over that, and take the prompts past the user's gateway.
            raise ValueError(f"{self._later[variable.name]} may set it")
        if hidden := [name for name in variable.hides if self._environ.get(name) or name in self._later]:
            self.unset[variable.name] = hidden[0]
        if hidden or variable.server is None:
            return None
        return Redirect(self._route(URL(variable.server), adds_v1=True)._replace(is_guess=True), variable.path)

    def _in_place_of(self, base_url: str) -> Redirect:
        url = None
        if parts := re.fullmatch(r"(https?://)([^/?#]*@)?([^/?#]+)(.*)", base_url, re.IGNORECASE):
            with suppress(ValueError):
                url = URL(parts[1] + parts[3]).origin()
        if not (parts and url):
            raise ValueError("it is no http or https URL")
        return Redirect(self._route(url, adds_v1=url.host == "api.anthropic.com"), parts[4], parts[2] or "")

    def _route(self, url: URL, *, adds_v1: bool) -> Route:
        is_run = str(url.origin()) in self._environ.get(OUTER_RUNS, "").split()
        return Route(url, _web_proxy_for(url), is_run, adds_v1)


def _ollama_url(value: str) -> str:
    """Any of the scheme, the host and the port may be missing. Only with no scheme is the port Ollama's own."""
    scheme, _, rest = value.strip("\"'").rpartition("://")
    try:
        parts = urlsplit(f"//{rest}")
        port = parts.port or (None if scheme else 11434)
        origin = URL.build(scheme=scheme or "http", host=parts.hostname or "127.0.0.1", port=port)
    except ValueError:
        raise ValueError("it is no host or URL") from None
    return f"{origin}{parts.path.rstrip('/')}"


def _web_proxy_for(url: URL) -> URL | None:
    proxies, host = getproxies(), url.host or ""
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_local(host) or host in ("0.0.0.0", "::") or proxy_bypass(f"{host}:{url.port}"):
        return None
    with suppress(ValueError):  # Its text may hold a password.
        if (found := URL(proxy if "://" in proxy else f"http://{proxy}")).scheme in ("http", "https"):
            return found
    raise ValueError(f"{host} is behind a web proxy that is not HTTP, such as SOCKS")


def _set_later(environ: Environment, command: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The variables that the command may give a value of its own once it has started, and what would do so."""
    named = [Path(each).resolve() for each in command if os.path.isfile(each)]
    folders = dict.fromkeys([Path.cwd(), *Path.cwd().parents, *(each for path in named for each in path.parents)])
    dotenvs = [path for folder in folders for path in folder.glob(".env*") if not path.name.endswith(_NOT_LOADED)]
    texts = {"the command": "\n".join(command)} | {str(path): _text_of(path) for path in named + dotenvs}
    for source, text in texts.items():
        for name in (name for each in VARIABLES for name in (each.name, *each.hides) if name in text):
            if re.search(_GIVEN_A_VALUE % {"name": name}, text):
                yield name, source
    profiles = Path(environ.get("ANTHROPIC_CONFIG_DIR") or Path(home_folder(environ), ".config", "anthropic"))
    for path in profiles.glob("configs/*"):
        if '"base_url"' in _text_of(path):
            yield "ANTHROPIC_BASE_URL", str(path)


def _text_of(path: Path) -> str:
    """Empty for what is too large to be a script, or is a pipe that must be left for the command."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size < 2**20:
            return path.read_text("utf-8-sig", "replace")
    return ""
