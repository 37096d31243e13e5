"""The experiments behind docs/results.md and docs/evidence.md. README.md has their method."""
