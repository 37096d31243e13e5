"""Search, sampling and scoring over a step function, and the handling of lines around them."""
