"""Recognise the name of a group, in whatever type or unit it comes, without keeping it."""

import math
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from hashlib import blake2b
from numbers import Real
from typing import Any

import numpy as np

from ..._runtime.arrays import Indices


def group_signatures(names: Any) -> Indices:
    """A number for each distinct name."""
    return _digests(map(_spelling, np.unique(names)))


def has_known_name(names: Any, known: Indices) -> bool:
    """Whether any of these names has one of the ``known`` signatures."""
    as_given = _digests(map(str, np.unique(names).tolist()))  # Format 2 stored these.
    return bool(np.isin(group_signatures(names), known).any() or np.isin(as_given, known).any())


def _spelling(name: Any) -> str:
    """One text for all the forms of a value, such as 7 and 7.0, or a date in any unit."""
    if isinstance(name, datetime) and name.tzinfo:
        name = name.astimezone(UTC).replace(tzinfo=None)
    if isinstance(name, date):
        name = np.datetime64(name.isoformat())
    if isinstance(name, np.datetime64):
        # Adding no days turns years, months and weeks into days, and leaves finer units alone.
        return str(np.datetime_as_string(name + np.timedelta64(0, "D"), unit="auto"))
    if isinstance(name, timedelta | np.timedelta64):
        return str(np.asarray(name).astype("timedelta64[us]"))
    if isinstance(name, np.generic):
        name = name.item()
    if isinstance(name, bytes):
        return name.decode(errors="backslashreplace")
    if isinstance(name, Real | Decimal) and abs(name) != math.inf:
        return str(math.floor(name) if name == math.floor(name) else float(name))
    return str(name)


def _digests(texts: Iterable[str]) -> Indices:
    digests = (blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<i8")
