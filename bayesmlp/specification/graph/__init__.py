"""What a built model is, as its graph shows it and whatever its variables are called."""
