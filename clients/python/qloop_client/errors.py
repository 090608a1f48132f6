import logging

logger = logging.getLogger("qloop.client")


class Refused(Exception):
    """Something was wrong with a message. Sending it again would not help."""
