"""The plane bundle's `pipeline#steps`."""

from typing import NamedTuple


class Limits(NamedTuple):
    """The classifier's beliefs in a kind of picture.

    Attributes:
        try_head_above: A picture that is named as something else, but has this much of a head, is shown to the head's
            model, and is a head if that passes it.
    """

    try_head_above: float


class Settings(NamedTuple):
    judge: Limits
