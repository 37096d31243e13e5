"""The corpora of the demo."""
