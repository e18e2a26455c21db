"""One fit: fitting, monitoring and prediction."""
