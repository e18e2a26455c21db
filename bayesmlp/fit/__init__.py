"""One fit: fitting, monitoring, prediction and explanation."""
