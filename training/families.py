"""Finding the installed packages that register environments, as ale-py and MiniGrid do."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout, suppress
from importlib import import_module, metadata, util
from pathlib import Path

import gymnasium


def register_installed(environment_id: str) -> list[str]:
    """Imports such packages until one has registered the id. Returns why any of them failed.

    Which packages qualify depends only on what is installed. The id, which may come from a file
    or the network, decides only their order.
    """
    failures: list[str] = []
    if _is_registered(environment_id):
        return failures
    family = _plain(re.split("[-/]", environment_id)[0])
    for module, function in sorted(set(_families()), key=lambda f: (family not in _plain(f[0]), f)):
        try:
            # Some greet on import, which would spoil a command's JSON.
            with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
                imported = import_module(module)
                if function and not _is_registered(environment_id):
                    getattr(imported, function)()
        except Exception as error:  # one broken package must not hide the others
            failures.append(f"{module} is installed, but fails on import: {error}.")
        if _is_registered(environment_id):
            return []
    return failures


def _is_registered(environment_id: str) -> bool:
    """gymnasium takes an id without a version for the latest."""
    known = gymnasium.registry
    return environment_id in known or any(one.startswith(f"{environment_id}-v") for one in known)


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _families() -> Iterator[tuple[str, str]]:
    """Each one's module, and the function to call if importing it is not enough."""
    for package in metadata.distributions():
        declared = [one for one in package.entry_points if one.group.startswith("gymnasium.envs")]
        if declared:
            yield from ((one.module, one.attr or "") for one in declared)
        elif any(re.match(r"gymnasium(?![\w-])", need, re.I) for need in package.requires or ()):
            yield from ((module, "") for module in _modules(package) if _registers(module))


def _modules(package: metadata.Distribution) -> set[str]:
    """An editable install lists none of its source, so its name is tried too."""
    folders = {file.parts[0] for file in package.files or () if file.parts[1:] == ("__init__.py",)}
    return folders | {package.name.lower().replace("-", "_")}


def _registers(module: str) -> bool:
    """Read, not run: most packages that need gymnasium only use it, and are slow to import."""
    with suppress(OSError):
        if module.isidentifier() and (spec := util.find_spec(module)) and spec.origin:
            source = Path(spec.origin).read_bytes()
            return bool(re.search(rb"\bregister\w*\(", source) and re.search(rb"gym|env", source))
    return False
