"""A run's settings: each one's declaration, and how files and flags are laid over each other."""
