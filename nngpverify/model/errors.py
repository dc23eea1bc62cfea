"""The errors that users see."""


class InputError(ValueError):
    """Input that cannot be used. The message names the value and what to do."""


class AccuracyError(InputError):
    """A numerical method measured its own error and could not reach its tolerance."""


def quoted(value: object, length: int = 60) -> str:
    """A user's value for a message: escaped, and cut short if it is long."""
    text = repr(value)
    return text if len(text) <= length else text[: length - 3] + "..."
