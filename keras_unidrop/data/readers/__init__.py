"""Text files, tables and TensorFlow Datasets, read as datasets of strings."""
