"""UniDrop on a model that was built without it. `ud.apply` is the way in.

The two functions here teach it further layer classes.
"""

from keras_unidrop.patching.parts import register_attention, register_block

__all__ = ["register_attention", "register_block"]
