"""A fit as arrays and built-in types, so that pickles name none of this package's private classes.

A class takes part through ``stored_as``. It is stored as a dict of its fields, so to rename or add
a field is to change the stored format. docs/contributing.md says what to do then.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

State = dict[str, Any]
Kind = TypeVar("Kind", bound=type)

#: The key under which a state has the name of its class.
KIND = "_sklearn_margins_kind"
_KINDS: dict[str, Any] = {}
_NAMES: dict[type, str] = {}


def stored_as(name: str) -> Callable[[Kind], Kind]:
    """Let a dataclass or a named tuple be stored, under a name that must never change.

    If it knows anything of samples that predictions do not need, it must have a method ``stripped``
    that returns it without. With ``pack`` and ``unpack`` it can store less than its fields.
    """

    def register(kind: Kind) -> Kind:
        _KINDS[name], _NAMES[kind] = kind, name
        return kind

    return register


def store(value: Any, strip: bool) -> Any:
    """An object that several others hold is stripped and stored once, and is shared when loaded."""
    # Holding on to each object keeps its id from being used again.
    stored: dict[int, tuple[Any, State]] = {}

    def convert(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(convert, value))
        if type(value) not in _NAMES:
            return value
        if id(value) not in stored:
            own = value.stripped() if strip and hasattr(value, "stripped") else value
            parts = own.pack() if hasattr(own, "pack") else fields_of(own)
            state = {name: convert(part) for name, part in parts.items()}
            stored[id(value)] = value, state | {KIND: _NAMES[type(own)]}
        return stored[id(value)][1]

    return convert(value)


def load(state: Any) -> Any:
    loaded: dict[int, Any] = {}

    def convert(state: Any) -> Any:
        if type(state) in (list, tuple):
            return type(state)(map(convert, state))
        if not (isinstance(state, dict) and KIND in state):
            return state
        if id(state) not in loaded:
            kind = _KINDS[state[KIND]]
            parts = {name: convert(part) for name, part in state.items() if name != KIND}
            loaded[id(state)] = getattr(kind, "unpack", kind)(**parts)
        return loaded[id(state)]

    return convert(state)


def fields_of(value: Any) -> dict[str, Any]:
    """The fields of a dataclass or a named tuple, not copied."""
    names = getattr(value, "_fields", None) or [field.name for field in fields(value)]
    return {name: getattr(value, name) for name in names}
