"""Keeping a policy good: whose transitions are learned, and what of that learning is served."""
