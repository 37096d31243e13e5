"""Beam search over a step function, and the scores of translations. It knows no Transformer."""
