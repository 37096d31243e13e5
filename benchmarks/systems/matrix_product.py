"""The machine's limit: one large float32 matrix product on all cores, counted in FLOP."""

import numpy as np
from turns import Turns

SIZE = 2048
matrix, product = np.random.default_rng(1).random((2, SIZE, SIZE), "float32")
turns = Turns()
while True:
    np.matmul(matrix, matrix, out=product)
    turns.count(2 * SIZE**3)
