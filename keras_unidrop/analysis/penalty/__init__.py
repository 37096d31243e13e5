"""What each dropout adds to the expected loss."""
