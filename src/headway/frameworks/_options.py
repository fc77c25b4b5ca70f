"""The two options that every adapter takes."""

from typing import Literal, get_args

from headway._guard import Guard

OnStop = Literal["end", "raise"]


class Options:
    def __init__(self, guard: Guard | None, on_stop: OnStop) -> None:
        if not isinstance(guard, Guard | None):
            raise TypeError(f"guard must be a headway.Guard, not {type(guard).__name__}")
        if on_stop not in get_args(OnStop):
            raise ValueError(f"on_stop must be 'end' or 'raise', not {on_stop!r}")
        self.guard = guard or Guard()
        self.raises = on_stop == "raise"

    def __deepcopy__(self, memo: object) -> "Options":
        """A framework that copies an agent must not copy the guard, which is there to be shared."""
        return self
