"""The formats that a trained model is stored and served in."""
