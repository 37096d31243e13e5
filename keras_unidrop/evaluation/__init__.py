"""Judging a trained model: scores and pictures."""
