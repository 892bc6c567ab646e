"""Draws from the posterior, by ``chains`` of a sampler, and the ``mass`` of version space."""
