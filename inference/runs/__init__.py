"""One run: its sampler, its chains and their rounds."""
