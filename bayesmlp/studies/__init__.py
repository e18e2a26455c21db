"""Many fits: cross-validation, the paper's experiments and the demo."""
