"""Expectation propagation: ``sweeps`` fit a ``gaussian`` to the ``posterior``."""
