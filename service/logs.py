"""Where the service's processes write their messages."""

import logging


def set_up_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("qloop").setLevel(logging.INFO)
