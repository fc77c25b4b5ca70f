"""A loop guard for LLM agents. These names are public; see docs/api.md for the few other modules that are."""

from headway._version import __version__

TYPE_CHECKING = False  # Importing `typing` would slow every hook.
if TYPE_CHECKING:
    from headway._core.policy import PolicyError
    from headway._core.verdict import Intervention, Status, Verdict
    from headway._guard import Conversation, Guard
    from headway._policy import Policy
    from headway._response import Response
    from headway._stateless import judge

__all__ = [
    "Conversation",
    "Guard",
    "Intervention",
    "Policy",
    "PolicyError",
    "Response",
    "Status",
    "Verdict",
    "__version__",
    "judge",
]

_HOMES = {
    "_core.policy": ("PolicyError",),
    "_core.verdict": ("Intervention", "Status", "Verdict"),
    "_guard": ("Conversation", "Guard"),
    "_response": ("Response",),
    "_policy": ("Policy",),
    "_stateless": ("judge",),
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """Each name is imported on first use, so that a hook that only calls the resident process loads none."""
        for module, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(__import__(f"headway.{module}", fromlist=names), name)
                return value
        raise AttributeError(f"module 'headway' has no attribute {name!r}")

    def __dir__():
        return __all__
