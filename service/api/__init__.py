"""What requests and replies look like. No I/O happens here."""
