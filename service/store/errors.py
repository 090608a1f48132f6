"""How using the store can fail."""


class Unavailable(Exception):
    """The store could not be reached or written."""


class Replaced(Unavailable):
    """What is at the store's location is not what was opened there."""

    def __init__(self, how: str) -> None:
        super().__init__(f"{how} while it was open; put it back, or restart to use what is there")
