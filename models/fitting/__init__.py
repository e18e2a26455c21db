"""What is fitted before sampling, and how it is fitted to the model that a file builds."""
