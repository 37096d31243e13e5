"""Training anyone's model with several sets of rates, and comparing them."""
