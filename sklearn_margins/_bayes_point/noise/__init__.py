"""The ``search`` for the noise, on a ``core`` of samples, from the guess of a ``regression``."""
