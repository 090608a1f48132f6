"""Logged transitions as files: qloop's own NDJSON, and other people's NDJSON, JSON or CSV."""
