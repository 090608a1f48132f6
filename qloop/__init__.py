"""Train Q-learning policies, serve them over HTTP, and keep improving them live."""
