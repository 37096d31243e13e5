"""Writing and checking the SavedModel that TF Serving runs."""
