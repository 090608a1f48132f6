"""The Python client, which also installs by itself."""
