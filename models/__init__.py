"""What a policy is and how it learns. Nothing here knows of HTTP, SQL or gymnasium."""
