"""The one exception that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class CalipersError(ValueError):
    """A fault that the user can mend. Its message is shown as it is, without a traceback."""


@contextmanager
def errors_about(subject: object) -> Iterator[None]:
    """Start the message of any `CalipersError` from the block with the file or case that it concerns."""
    try:
        yield
    except CalipersError as error:
        raise CalipersError(f"{subject}: {error}") from error
