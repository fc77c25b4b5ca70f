"""What a Redis URL says: one server, a primary that Sentinel watches, or a Cluster. Errors never quote a password."""

import re
from typing import Any, Final, NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import redis
from redis.connection import parse_url

from headway._stores.base import DAY, LOG_TTL, Options

_LAYOUTS: Final = {
    "": ("HOST[:PORT][/DB]", r"(?P<service>)(?P<db>/\d*)?", 6379),
    "+sentinel": ("HOST[:PORT][,HOST[:PORT]...]/SERVICE[/DB]", r"/(?P<service>[^/@]+)(?P<db>/\d*)?", 26379),
    "+cluster": ("HOST[:PORT][,HOST[:PORT]...]", r"(?P<service>)(?P<db>/0?)?", 6379),
}
"""The form to show, the pattern of the path, and the default port."""


class Server(NamedTuple):
    """All that decides which connections to use."""

    layout: str
    addresses: tuple[tuple[str, int], ...]
    service: str
    settings: tuple[tuple[str, Any], ...]
    """redis-py's arguments for the user, the database and TLS."""
    sentinel_login: tuple[str, str]
    timeout: float

    def __repr__(self) -> str:
        return f"Redis at {','.join(f'{host}:{port}' for host, port in self.addresses)}"


class Location(NamedTuple):
    server: Server
    prefix: str
    ttl: float
    log_ttl: float


def located(url: str) -> Location:
    scheme, _, rest = url.partition("://")
    name, *layout_name = scheme.partition("+")
    form, path_pattern, default_port = _LAYOUTS[layout := "".join(layout_name)]
    place, _, query = rest.partition("?")
    authority, *path = place.partition("/")
    login, _, hosts = authority.rpartition("@")
    addresses = [_address(host, default_port) for host in (hosts.split(",") if layout else [hosts])]
    in_path = re.fullmatch(path_pattern, "".join(path))
    if not in_path or None in addresses or "#" in url or "@" in query:
        raise ValueError(
            f"store: the URL must have the form redis{layout}://[[USER]:PASSWORD@]{form}, "
            "with any / ? # or @ in the password percent-encoded"
        )
    secure = name in ("rediss", "valkeys")
    pairs = parse_qsl(query, keep_blank_values=True)
    tls = {option: value for option, value in pairs if secure and option.startswith("ssl_")}
    options = Options(pair for pair in pairs if pair[0] not in tls)
    timeout, ttl = options.seconds("timeout", 0.5), options.seconds("ttl", DAY)
    log_ttl, prefix = options.seconds("log_ttl", LOG_TTL), options.text("prefix", "headway:")
    sentinel_login = ("", "")
    if layout == "+sentinel":
        sentinel_login = options.text("sentinel_username", ""), options.text("sentinel_password", "")
    options.refuse_the_rest()
    user, _, password = login.partition(":")
    settings = {"username": unquote(user) or None, "password": unquote(password) or None}
    settings |= _tls_settings(tls) if secure else {}
    if db := int((in_path["db"] or "").strip("/") or 0):
        settings["db"] = db  # type: ignore[assignment]
    found = tuple(filter(None, addresses))
    server = Server(layout, found, unquote(in_path["service"]), tuple(settings.items()), sentinel_login, timeout)
    return Location(server, prefix, ttl, log_ttl)


def _address(text: str, default_port: int) -> tuple[str, int] | None:
    try:
        parts = urlsplit(f"//{text}")
        return (unquote(parts.hostname), parts.port or default_port) if parts.hostname and parts.port != 0 else None
    except ValueError:  # Its message can quote a part of the password.
        return None


def _tls_settings(given: dict[str, str]) -> dict[str, Any]:
    try:
        read = parse_url(f"rediss://localhost?{urlencode(given)}")  # type: ignore[no-untyped-call]
        if given:
            redis.ConnectionPool(**read).make_connection()  # It does not connect yet.
    except (TypeError, redis.RedisError) as error:
        raise ValueError(f"store: redis-py refuses the ssl_ options: {error}") from None
    hashable = {name: tuple(value) if isinstance(value, list) else value for name, value in read.items()}
    return {"ssl": True} | {name: value for name, value in hashable.items() if name in given}
