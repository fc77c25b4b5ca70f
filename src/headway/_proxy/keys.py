"""Whose key a request bears, for a server that `headway run` has only guessed at.

A program may have a URL of its own for when a variable is unset. Our value replaces that URL, and the request then
comes with a key for a server that we never hear of. So a guessed server gets only keys that are evidently its own.
"""

import re
from base64 import urlsafe_b64decode
from contextlib import suppress
from typing import Final, NamedTuple

from aiohttp import web
from msgspec import json


class Issuer(NamedTuple):
    keys: str
    """How its keys and access tokens begin."""
    keyless: str | None = None
    """The paths that its SDK asks for with no key."""
    signer: str | None = None
    """The `iss` of its JWTs."""


# Many servers give out keys that begin with `sk-`. OpenAI's older ones have its name inside, in base64.
OPENAI: Final = Issuer(r"sk-(proj|svcacct|admin)-|sk-[\w-]+T3BlbkFJ|ek_", signer="https://auth.openai.com")
ANTHROPIC: Final = Issuer(r"sk-ant-", r"/v1/oauth/token$")
GOOGLE: Final = Issuer(r"AIza|AQ\.|ya29\.|auth_tokens/", r"/upload/.*[?&]upload_id=")

_HOLDS_A_KEY: Final = re.compile(r"(?i)(?!proxy-|sec-|page|.*idempotency).*(authorization|auth|key|token|secret)$")


def is_for(issuer: Issuer, request: web.Request) -> bool:
    """Every key must be the issuer's: a gateway takes the provider's key along with one of its own."""
    fields = [*request.headers.items(), *request.query.items()]
    keys = [re.sub(r"(?i)^(bearer|token)\b", "", value).strip() for name, value in fields if _HOLDS_A_KEY.match(name)]
    keys += re.findall(r"api-key\.([^,\s]+)", request.headers.get("Sec-WebSocket-Protocol", ""))
    if not any(keys):
        return bool(issuer.keyless and re.match(issuer.keyless, request.raw_path))
    return all(re.match(issuer.keys, key) or _is_signed_by(issuer, key) for key in keys if key)


def _is_signed_by(issuer: Issuer, key: str) -> bool:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        return bool(issuer.signer and json.decode(urlsafe_b64decode(key.split(".")[1] + "=="))["iss"] == issuer.signer)
    return False
