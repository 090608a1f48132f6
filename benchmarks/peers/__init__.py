"""The other libraries and servers that qloop is measured against."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def python_with(name: str) -> Path:
    """The Python of an environment, apart from qloop's, that has `requirements-NAME.txt`."""
    folder, wanted = HERE.parent / ".peers" / name, HERE / f"requirements-{name}.txt"
    python, installed = folder / "bin" / "python", folder / "installed.txt"
    if not installed.exists() or installed.read_text() != wanted.read_text():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", wanted], check=True)
        installed.write_text(wanted.read_text())
    return python


def one_thread() -> dict[str, str]:
    """Environment variables under which every library computes on one thread."""
    pools = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    return {**os.environ, **pools, "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false"}
