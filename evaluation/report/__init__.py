"""The HTML report: what was found, its sections, and the page."""
