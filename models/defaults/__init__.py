"""What is chosen from the training rows."""
