"""Writing and reading the formats that a trained model is served in."""
