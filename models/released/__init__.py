"""What the templates of formats 1 to 4 call. Models that were saved with copies of them need it."""
