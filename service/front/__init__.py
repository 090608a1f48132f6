"""The event loop in front of Flask. It adds speed and duplex streams, and nothing else."""
