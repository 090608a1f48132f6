"""The clients for other languages, packaged so that the service can hand them out."""
