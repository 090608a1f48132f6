"""How long one `step` takes in each client, with the service on the same machine.

python -m benchmarks.clients [python] [javascript] [csharp] [--calls 3000]
"""

import tempfile
import time
from pathlib import Path
from statistics import median

import click

from tests.clients.driving import LANGUAGES, Driver, compact, driver_command
from tests.services import Service

NUMBERS = {f"gauge{at}": {"low": 0, "high": 1, "bins": 5} for at in range(6)}
FIELDS = NUMBERS | {"ammo": "integer", "alert": "flag", "seen": "flag", "weapon": ["sword", "bow"]}
NAMED = dict.fromkeys(NUMBERS, 0.4) | {"ammo": 3, "alert": True, "seen": False, "weapon": "bow"}
# What each policy is made with, and the state that is sent to it.
POLICIES = {
    "Table, flat": ({}, [2] * 10),
    "Table, named": ({"fields": FIELDS}, NAMED),
    "Network, flat": ({"state_size": 10}, [0.4] * 10),
    "Network, named": ({"fields": FIELDS, "kind": "dqn"}, NAMED),
}


def microseconds(command: list[str], service: Service, calls: int, **options: object) -> list[str]:
    """The median call, for each of the policies. Each is deleted, so that it stops learning."""
    row = []
    for blank, state in POLICIES.values():
        tell = Driver(command, service.log_file.parent, service.url, "timed", **blank, **options)
        try:
            row.append(f"{float(tell(f'calls {calls} {compact(state)}')):,.0f}")
            assert tell("close") == "0 0", tell.warnings
        finally:
            tell.kill()
        service.policy("timed").request("DELETE", "")
    return row


def without_a_client(service: Service, calls: int) -> list[str]:
    """The same requests on a bare socket: the service's share of a remote step."""
    row = []
    for blank, state in POLICIES.values():
        kind = "dqn" if "state_size" in blank else "table"
        policy, took = service.create(**{"kind": kind, "actions": 3} | blank), []
        stretch = {"episode": "e", "states": [state] * 2, "actions": [0], "rewards": [0]}
        queries = [{"state": state, "episode": "e", "previous": 0}]
        with policy.connect() as connection:
            for number in range(calls):
                batches = [{"id": number, "episodes": [stretch]}]
                body = compact({"batches": batches, "queries": queries}).encode()
                request = policy.head("/play", f"Content-Length: {len(body)}") + body
                began = time.perf_counter()
                connection.sendall(request)
                assert b'"accepted":1' in connection.recv(2**16)
                took.append(time.perf_counter() - began)
        row.append(f"{1e6 * median(took):,.0f}")
        policy.request("DELETE", "")
    return row


@click.command()
@click.argument("languages", nargs=-1, type=click.Choice(LANGUAGES))
@click.option("--calls", default=3000)
def main(languages: tuple[str, ...], calls: int) -> None:
    print(f"| Microseconds | {' | '.join(POLICIES)} |\n|---|{'--:|' * len(POLICIES)}")
    with tempfile.TemporaryDirectory() as folder:
        service = Service(folder, "--max-lag", 10**7)
        try:
            print(f"| bare socket | {' | '.join(without_a_client(service, calls))} |", flush=True)
            for language in languages or LANGUAGES:
                command = driver_command(language, Path(folder))
                for where, options in (("remote", {}), ("local", {"local": 1})):
                    row = microseconds(command, service, calls, **options)
                    print(f"| {language}, {where} | {' | '.join(row)} |", flush=True)
        finally:
            service.kill()


if __name__ == "__main__":
    main()
