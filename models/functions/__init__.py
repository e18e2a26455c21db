"""f given x: one function for each prior. The paper's own is in ../regression.py."""
