"""What a model file calls, beside PyMC itself."""
