"""What predictions need of y's distribution, and PyMC does not give or is slow to give."""
