"""Type aliases."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any  # A tensor of whichever backend Keras runs on.
