"""The errors and warnings that this package adds to scikit-learn's."""

__all__ = [
    "BoundNotApplicableError",
    "InvalidParameterError",
    "NotEnoughMemoryError",
    "NotRigorousWarning",
    "NotSeparableError",
]


class InvalidParameterError(ValueError, TypeError):
    """A parameter has a value that it may not take.

    Like scikit-learn's own error of this kind, it is both a ``ValueError`` and a ``TypeError``.
    """


class NotEnoughMemoryError(MemoryError, ValueError):
    """A job was refused before it began, because it needs more memory than is free.

    It is also a ``ValueError``, since the remedy is usually another argument.
    """


class NotSeparableError(ValueError):
    """A fit that allows no training error met data that the kernel cannot separate, or fit."""


class BoundNotApplicableError(ValueError):
    """A bound was asked of a model that its theorem does not cover."""


class NotRigorousWarning(UserWarning):
    """A hypothesis of a bound fails, so it can still rank models but guarantees nothing."""
