"""Reading what `torch.save` wrote, as data: tensors, plain values and NumPy's numbers."""

import io
import pickle
import re
from typing import Any

import numpy as np
import torch

from ...errors import Invalid
from ...networks.layers import Arrays


class _NumberType:
    """Stands in for `numpy.dtype`, which can also describe objects, and so pointers."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biuf][1248]", code):
            raise pickle.UnpicklingError("a NumPy value that is not a number")
        self.code, self.order = code, "<"

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.order = ">" if state[1] == ">" else "<"


def _number(kind: _NumberType, data: bytes) -> Any:
    if type(kind) is not _NumberType:
        raise pickle.UnpicklingError("a NumPy value that is not a number")
    return np.frombuffer(data, kind.order + kind.code).item()


# NumPy's own constructors are never given anything from a file. NumPy 2 renamed `core`.
_STAND_INS: list[Any] = [
    (_NumberType, "numpy.dtype"),
    (_number, "numpy.core.multiarray.scalar"),
    (_number, "numpy._core.multiarray.scalar"),
]
_BROKEN = (RuntimeError, EOFError, LookupError, ValueError, TypeError, AttributeError)


def read_saved(content: bytes) -> tuple[dict[str, Arrays], dict[Any, Any]]:
    """Its state_dicts by their fields, a bare one's being "", and all its fields."""
    saved = _load(content)
    fields = {"": saved} if _is_weights(saved) or not isinstance(saved, dict) else saved
    state_dicts = {
        str(field): {str(name): tensor.detach().float().numpy() for name, tensor in one.items()}
        for field, one in fields.items()
        if _is_weights(one)
    }
    if not state_dicts:
        raise Invalid("there is no state_dict in it")
    return state_dicts, {field: _plain(one) for field, one in fields.items()}


def _load(content: bytes) -> Any:
    try:
        with torch.serialization.safe_globals(_STAND_INS):
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        named = re.search(r"GLOBAL ([\w.]+)", str(error))
        raise Invalid(
            f"it holds a pickled object{f' ({named[1]})' if named else ''}, which can run code, so "
            "qloop never loads it: save only model.state_dict(), or use torch.jit.save"
        ) from None
    except _BROKEN:
        raise Invalid("not a whole torch file") from None


def _is_weights(saved: Any) -> bool:
    return isinstance(saved, dict) and bool(saved) and all(map(torch.is_tensor, saved.values()))


def _plain(value: Any) -> Any:
    return value.item() if torch.is_tensor(value) and value.numel() == 1 else value
