"""Judging a policy by its own episodes, so that learning never makes it worse for long."""
