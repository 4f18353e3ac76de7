"""Exceptions that the command line reports without a traceback."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

_MAX_LISTED_NAMES = 40


class UserError(Exception):
    """Bad input or a missing tool. The command exits with status 2."""


class MissingToolError(UserError):
    """The message is one line that says what to install."""


class CompileError(UserError):
    """A compiler failed. The message contains its output."""


class LaunchError(Exception):
    """A kernel could not be launched, or faulted."""


def find_closest_name(name: str, known: Iterable[str]) -> str | None:
    """Returns the member of `known` that is most similar to `name`, if any is close."""
    options = list(known)
    if name in options:
        return name
    lowered = {option.lower(): option for option in options}
    return next((lowered[each] for each in get_close_matches(name.lower()[:100], lowered, n=1)), None)


def format_unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    options = sorted(known)
    if closest := find_closest_name(name, options):
        return f"unknown {kind} '{name}'; did you mean '{closest}'?"
    listed = [*options[:_MAX_LISTED_NAMES], "..."] if len(options) > _MAX_LISTED_NAMES else options
    return f"unknown {kind} '{name}'; choose from {', '.join(listed) or 'nothing'}"


def require_known_names(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    """Raises UserError for the first of `names` that is not in `known`."""
    for name in names:
        if name not in known:
            raise UserError(format_unknown_name(kind, name, known))
