"""Q-tables, and how they learn."""
