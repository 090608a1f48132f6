"""Bringing users' policy files into the store. The files are only ever read."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ...models import files
from ...models.errors import Invalid
from ...models.policy import Policy, read_note, same_policy, spaces_text
from ...models.served_settings import with_overrides
from ..api.admin_schemas import check_name
from ..store import catalogue, versions
from ..store.catalogue import OtherSpaces
from ..store.database import Store
from ..store.errors import Unavailable
from ..store.signals import AWAITED

logger = logging.getLogger(__name__)


Stamps = dict[Path, tuple[int, ...]]


def _stamps(paths: Iterable[Path]) -> dict[str, Stamps]:
    """The files given, and those in the folders given, by the name that each would have."""
    found: dict[str, Stamps] = defaultdict(dict)
    for path in paths:
        for file in sorted(filter(_is_policy_file, path.iterdir())) if path.is_dir() else [path]:
            with suppress(FileNotFoundError):
                status = file.stat()
                # A copy can keep the old size and mtime, but not the ctime.
                stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                namesakes = found[files.policy_name(file)]
                if stamp not in namesakes.values():  # one file, named twice
                    namesakes[file] = stamp
    return found


def _is_policy_file(path: Path) -> bool:
    return files.suffix_of(path) in files.SUFFIXES and not path.name.startswith(".")


class Watcher:
    """Loads each file when it appears or changes. Polling works on mounted volumes too."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = paths
        # Each name's files, with their sizes and times: as last seen, and as last loaded.
        self._seen: dict[str, Stamps] = {}
        self._tried: dict[str, Stamps] = {}
        # Names whose files can be loaded once the policy of that name is deleted.
        self._taken: set[str] = set()

    def load_changed(self, store: Store, patient: bool = True) -> int:
        """Reports those that cannot be loaded, and returns how many could.

        If `patient`, a file must look as it did the time before: it may still be being written.
        """
        before, self._seen, good = self._seen, _stamps(self._paths), 0
        for name in [name for name in self._taken if _is_free(store, name)]:
            self._taken.remove(name)
            self._tried.pop(name, None)
        for name, stamps in self._seen.items():
            if stamps == self._tried.get(name) or (patient and stamps != before.get(name)):
                continue
            file, *others = stamps
            try:
                if others:
                    raise Invalid(
                        f"{others[0]} would also be named {name!r}: rename one to load either"
                    )
                logger.info("%s: %s", file, _import_file(store, check_name(name), file))
                good += 1
            except Unavailable:
                raise
            except Exception as error:
                if isinstance(error, OtherSpaces):
                    self._taken.add(name)
                foreseen = isinstance(error, (Invalid, OSError))
                logger.error("%s was not loaded: %s", file, error, exc_info=not foreseen)
            self._tried[name] = stamps
        return good


def _is_free(store: Store, name: str) -> bool:
    with store.reading() as connection:
        return catalogue.find(connection, name) is None


def _import_file(store: Store, name: str, file: Path) -> str:
    """Serves what the file holds, unless that is what it held when it was last loaded."""
    content = file.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    with store.reading() as connection:
        record = catalogue.find(connection, name)
        last = record and versions.last_file(connection, record.id)
        if record and last and last[1] == digest:
            return f"already loaded; {name} goes on from revision {record.revision}"
        before = record and last and versions.load(connection, record.id, last[0])
    policy = files.decode_local(content, files.suffix_of(file))
    if record and (fit := record.fitted(policy)):
        policy = fit[0]
    if record and before and last and _is_unchanged(record, before, policy):
        with store.writing() as connection:
            versions.set_digest(connection, record.id, last[0], digest)
        return f"the same policy as before; {name} goes on from revision {record.revision}"
    with store.writing(alone=True) as connection:
        record = catalogue.find(connection, name)
        if record is None:
            catalogue.create(connection, name, policy, "loaded", digest)
            understood = read_note(policy.description) or spaces_text(policy.description)
            return f"loaded as {name}, {understood}"
        if (last := versions.last_file(connection, record.id)) and last[1] == digest:
            return f"loaded as {name} by another replica"
        try:
            version, _ = catalogue.add_file(connection, record.id, policy, "loaded", False, digest)
        except OtherSpaces:
            raise OtherSpaces(
                f"it is {spaces_text(policy.description)}, but {name} in the store is "
                f"{spaces_text(record.description)}: rename the file, or delete that policy"
            ) from None
    store.signals.send(AWAITED)
    return f"loaded as version {version} of {name}"


def _is_unchanged(record: catalogue.Record, before: Policy, now: Policy) -> bool:
    return type(before.description) is type(now.description) and same_policy(
        with_overrides(before, record.kept()), with_overrides(now, record.kept())
    )
