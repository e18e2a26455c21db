"""The laboratory's questions: a dose, the best setting, the next runs, and interactions."""
