"""Expectation propagation: ``sweeps`` fit a ``gaussian`` to the ``posterior``.

Its kernel matrix is whole, or of ``low_rank``, or that and ``refined``.
"""
