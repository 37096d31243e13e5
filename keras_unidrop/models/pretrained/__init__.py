"""Pretrained encoders: one converter for each architecture, and the loader that runs them."""
