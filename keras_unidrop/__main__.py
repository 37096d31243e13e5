"""`python -m keras_unidrop` is the command line."""

import sys

from keras_unidrop.cli import main

sys.exit(main())
