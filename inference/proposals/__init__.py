"""Proposals for `JointMetropolis`, one a file."""
