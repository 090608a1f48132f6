"""The process that reads each log in order, learns from it, and publishes the values."""
