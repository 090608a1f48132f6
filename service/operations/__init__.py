"""What the service does, whichever door a request came through."""
