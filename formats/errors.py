"""The exception for invalid user input."""

from collections.abc import Sequence

_MAX_LISTED_ERRORS = 100


class InputError(ValueError):
    """Invalid user input. The message states the cause and a fix."""


def combine_errors(heading: str, errors: Sequence[str]) -> InputError:
    """Return one InputError that lists `errors` under `heading`, one per line."""
    lines = [heading, *errors[:_MAX_LISTED_ERRORS]]
    if len(errors) > _MAX_LISTED_ERRORS:
        lines.append(f"and {len(errors) - _MAX_LISTED_ERRORS} more")
    return InputError("\n  ".join(lines))


def raise_if_errors(heading: str, errors: Sequence[str]) -> None:
    """Raise `combine_errors(heading, errors)` unless `errors` is empty."""
    if errors:
        raise combine_errors(heading, errors)
