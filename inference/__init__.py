"""From a PyMC model to draws and predictions."""
