"""Training variants of one run, and comparing them."""
