"""The ``search`` for the noise, along the evidence's ``slope``, from a ``regression``'s guess."""
