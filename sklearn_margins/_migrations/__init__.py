"""Read what earlier releases stored. Each module turns one format into the next."""
