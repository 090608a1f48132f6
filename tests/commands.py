"""Running qloop commands in this process."""

from click.testing import CliRunner

from qloop.cli import main


def run(*arguments, **settings):
    """The command in this process, which spares each test the import of torch."""
    for name, value in settings.items():
        arguments += ("--set", f"{name.replace('env_', 'env.')}={value}")
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
