"""The one error that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Input that cannot be used. The message names the file, the row or key, and what to do.

    Examples
    --------
    >>> try:
    ...     locator.locate([1.0, 2.0])
    ... except luxfix.InputError as error:
    ...     print(error)
    Each reading must be one number for each of L1, L2, L3, L4, L5, L6.
    """


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped word, or else all of them."""
    choices = list(choices)
    nearest = get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
