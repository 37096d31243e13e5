"""Translating and classifying raw text, with a model in memory or with an export."""
