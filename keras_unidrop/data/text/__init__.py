"""What a translator does to text around its model, in training and in inference alike."""
