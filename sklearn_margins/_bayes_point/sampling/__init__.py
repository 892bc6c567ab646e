"""Draws from the posterior, by ``chains`` of a sampler, and the ``mass`` of version space.

``expansions`` turns such draws into functions. ``ball`` draws from around one classifier instead.
"""
