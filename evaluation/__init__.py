"""Scores and pictures from arrays and draws."""
