"""Bringing users' policy files into the store. The files are only ever read."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ...models import files
from ...models.errors import Invalid
from ...models.files.packed import pack
from ...models.policy import same_spaces, spaces_text
from ..api.names import check_name
from ..store import catalogue, log, versions
from ..store.database import Store
from ..store.entries import Serve
from ..store.signals import AWAITED

logger = logging.getLogger(__name__)


def policy_files(paths: Iterable[Path]) -> dict[str, list[Path]]:
    """The files given, and those in the folders given, by the name that each would have."""
    found: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        inside = sorted(filter(_is_policy_file, path.iterdir())) if path.is_dir() else [path]
        for file in inside:
            if not any(file.samefile(other) for other in found[file.stem]):
                found[file.stem].append(file)
    return found


def _is_policy_file(path: Path) -> bool:
    return path.suffix.lower() in files.SUFFIXES and not path.name.startswith(".")


def import_files(store: Store, paths: Iterable[Path]) -> int:
    """Loads every file that can be loaded, and reports the others. Returns how many were good."""
    good = 0
    for name, (file, *others) in policy_files(paths).items():
        try:
            if others:
                raise Invalid(f"{others[0]} would also be named {name!r}: rename one of them")
            logger.info("%s: %s", file, _import_file(store, check_name(name), file))
            good += 1
        except (Invalid, OSError) as error:
            logger.error("%s was not loaded: %s", file, error)
    return good


def _import_file(store: Store, name: str, file: Path) -> str:
    content = file.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    with store.reading() as connection:
        record = catalogue.find(connection, name)
        if record is not None and versions.has_file(connection, record.id, digest):
            return f"already loaded; {name} goes on from revision {record.revision}"
    policy = files.decode_policy(content, file.suffix)
    with store.writing() as connection:
        record = catalogue.find(connection, name)
        if record is None:
            catalogue.create(connection, name, policy, "loaded", digest)
            return f"loaded as {name}, {spaces_text(policy.description)}"
        if not same_spaces(record.description, policy.description):
            raise Invalid(
                f"it is {spaces_text(policy.description)}, but {name} in the store is "
                f"{spaces_text(record.description)}: rename the file, or delete that policy"
            )
        data = pack(policy)
        version = versions.add(connection, record.id, data, "loaded", record.head + 1, digest)
        log.append_command(connection, record.id, Serve(version))
    store.signals.send(AWAITED)
    return f"loaded as version {version} of {name}"
