"""The method: the rates, the noise, and feature, structure and data dropout."""
