"""Held-out samples: ``observe`` runs a model on them, ``leaks`` checks them, ``metrics`` bound them."""
