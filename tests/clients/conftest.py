import uuid
from contextlib import closing

import pytest

from .driving import LANGUAGES, Driver, driver_command
from .relay import Relay


@pytest.fixture(scope="session", params=LANGUAGES)
def command(request, tmp_path_factory):
    return driver_command(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture
def name():
    """Of the test's own policy. It has to be quoted in a URL."""
    return f"a game {uuid.uuid4().hex[:10]}"


@pytest.fixture
def relay(front):
    with closing(Relay(front)) as opened:
        yield opened


@pytest.fixture
def drive(command, tmp_path, name):
    started = []

    def start(service, ready=True, policy=name, **options):
        url = getattr(service, "url", service)
        started.append(Driver(command, tmp_path, url, policy, **options))
        assert not ready or started[-1].greeting == "ready", started[-1].warnings
        return started[-1]

    yield start
    for driver in started:
        driver.kill()
