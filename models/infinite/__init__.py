"""The infinitely wide layer: its kernel, the search for its scales, its features and its noise."""
