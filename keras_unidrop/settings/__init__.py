"""A run's settings: each one's declaration, and reading them from files, flags and keywords."""
