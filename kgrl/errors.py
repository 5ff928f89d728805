"""Mistakes that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """Bad input. The message names the cause and the fix; the command line prints it and exits with 2."""


def unknown(what: str, name: str, valid: Iterable[str]) -> UserError:
    """The error for a name that does not exist, with the nearest ones that do."""
    choices = sorted(set(valid))
    spellings: dict[str, list[str]] = {}
    for choice in choices:
        spellings.setdefault(choice.casefold(), []).append(choice)
    nearest = [choice for match in get_close_matches(name.casefold(), spellings) for choice in spellings[match]]
    if nearest:
        return UserError(f"Unknown {what} {name!r}. Did you mean {' or '.join(map(repr, nearest))}?")
    listed = ", ".join(map(repr, choices[:20])) + (", ..." if len(choices) > 20 else "")
    return UserError(f"Unknown {what} {name!r}. " + (f"Valid names: {listed}." if choices else "There are none."))
