"""The one exception that means "change what you gave me", and help with wording it."""

from collections.abc import Iterable


class InputError(ValueError):
    """A model, table, setting or saved file that cannot be used. The message gives the remedy."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
