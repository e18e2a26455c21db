"""What a fit is asked beyond its predictions: effects, explanations and signals."""
