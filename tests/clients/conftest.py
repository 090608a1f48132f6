import pytest

from .driving import LANGUAGES, Driver, driver_command


@pytest.fixture(scope="session", params=LANGUAGES)
def command(request, tmp_path_factory):
    return driver_command(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture
def drive(command, tmp_path):
    started = []

    def start(service, ready=True, **options):
        started.append(Driver(command, tmp_path, getattr(service, "url", service), **options))
        assert not ready or started[-1].greeting == "ready", started[-1].warnings
        return started[-1]

    yield start
    for driver in started:
        driver.kill()
