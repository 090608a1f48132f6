"""What one worker holds: its policies in memory, and its queue to the log."""
