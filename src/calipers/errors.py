"""The one exception that users are meant to read."""


class CalipersError(ValueError):
    """A fault that the user can mend. Its message is shown as it is, without a traceback."""
