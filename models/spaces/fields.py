"""Named fields as users write them, such as `{"hp": "number", "weapon": ["sword", "bow"]}`."""

from collections import Counter
from itertools import repeat
from typing import Any

from msgspec.structs import replace

from .. import limits
from ..errors import Invalid, shown, unknown_name
from ..transitions import number
from . import VectorStates
from .layouts import Box, Fields, Grid, Items, Layout, OneOf, Scalar

TYPES = ("number", "integer", "flag")
_BINNING = ("low", "high", "bins")
_LONG_FORM = ("type", *_BINNING, "choices", "fields", "shape", "default")
_FORMS = '"number", "integer", "flag", a list of names, or an object'


def states_of(fields: Fields, tabular: bool) -> VectorStates:
    return VectorStates((fields.size,), layout=fields, by_fields=tabular)


def read_fields(written: Any, depth: int = 0, room: int = limits.STATE_NUMBERS) -> Fields:
    """`room` is how many numbers they may take."""
    if type(written) is not dict or not written:
        raise Invalid(f"expected an object with a type for each field, got {shown(written)}")
    if depth >= limits.FIELD_DEPTH:
        raise Invalid(f"fields may be nested {limits.FIELD_DEPTH} deep at most")
    if len(written) > limits.FIELDS:
        raise Invalid(f"a state may have up to {limits.FIELDS:,} fields")
    fields, defaults = {}, {}
    for name, form in written.items():
        try:
            fields[_name(name)] = part = _layout(form, depth, room)
            if (room := room - part.size) < 0:
                raise Invalid(f"a state may hold up to {limits.STATE_NUMBERS:,} numbers")
            if type(form) is dict and "default" in form:
                defaults[name] = _default(part, form["default"])
        except Invalid as error:
            raise error.within(name[:100]) from None
    return Fields(fields, defaults)


def with_fields(old: Fields, written: Any) -> Fields:
    """A name that it has gains choices. Any other is a new field, which always has a default."""
    if type(written) is dict:
        written = {name: _as_before(form, old.fields.get(name)) for name, form in written.items()}
    added = read_fields(written)
    fields, defaults = dict(old.fields), dict(old.defaults)
    for name, part in added.fields.items():
        if name in old.fields:
            fields[name] = _merged(old.fields[name], part)
            other_default = name in added.defaults and added.defaults[name] != defaults.get(name)
            if other_default or not covers(fields[name], part):
                raise Invalid(
                    f"it is {written_field(old, name)} already, and only its choices can grow: "
                    "add a field of another name",
                    name,
                )
        elif isinstance(part, OneOf) and part.count == 1:
            # Most likely a misspelt type or name, and growth cannot be undone.
            raise Invalid(
                f"a new field needs a type ({', '.join(TYPES)}) or at least two choices, "
                f"and not only {part.choices[0]!r}",
                name,
            )
        else:
            fields[name], defaults[name] = part, added.defaults.get(name, plainest(part))
    return Fields(fields, defaults)


def plainest(layout: Layout) -> Any:
    """Zero, false or the first choice."""
    return layout.unpack(repeat(0.0))


def covers(new: Layout, old: Layout) -> bool:
    """Whether it has all that `old` has, alike but for further choices and fields."""
    match new, old:
        case Fields(), Fields():
            return all(n in new.fields and covers(new.fields[n], f) for n, f in old.fields.items())
        case Grid(), Grid():
            return new.shape == old.shape and covers(new.item, old.item)
        case OneOf(names=tuple(names)), OneOf(names=tuple(before)):
            return {*before} <= {*names}
    return new == old


def written_fields(layout: Fields) -> dict[str, Any]:
    """The form that `read_fields` reads. An environment's own spaces come as near as it allows."""
    return {name: written_field(layout, name) for name in layout.fields}


def written_field(layout: Fields, name: str) -> Any:
    form = _long_form(layout.fields[name])
    if name in layout.defaults:
        return form | {"default": layout.defaults[name]}
    return next(iter(form.values())) if form.keys() in ({"type"}, {"choices"}) else form


def _long_form(layout: Layout) -> dict[str, Any]:
    match layout:
        case Scalar(kind):
            given = {name: getattr(layout, name) for name in _BINNING}
            return {"type": kind} | {name: one for name, one in given.items() if one is not None}
        case OneOf(count, start, names):
            whole = {"type": "integer", "low": start, "high": start + count - 1}
            return {"choices": list(names)} if names else whole
        case Grid(shape, item):
            return _long_form(item) | {"shape": list(shape)}
        case Fields():
            return {"fields": written_fields(layout)}
        case Items(items):
            return {"items": list(map(_long_form, items))}
        case Box(shape):
            return {"type": "number"} | ({"shape": list(shape)} if shape else {})


def _layout(form: Any, depth: int, room: int) -> Layout:
    if type(form) is not dict:
        form = {"choices" if type(form) is list else "type": form}
    for name in form.keys() - _LONG_FORM:
        raise Invalid(unknown_name("setting", name, _LONG_FORM))
    part: Layout
    if "fields" in form or "choices" in form:
        main = "fields" if "fields" in form else "choices"
        for name in form.keys() - {main, "shape", "default"}:
            raise Invalid(f"{name} does not go with {main}")
        part = read_fields(form[main], depth + 1, room) if main == "fields" else _choice(form[main])
    else:
        part = _scalar(form)
    return Grid(read_shape(form["shape"]), part) if "shape" in form else part


def read_shape(shape: Any) -> tuple[int, ...]:
    """From a list of sides, or one count."""
    sides = shape if type(shape) is list else [shape]
    if not (1 <= len(sides) <= 4 and all(_is_count(one, limits.STATE_NUMBERS) for one in sides)):
        raise Invalid(f"expected a count, or up to four such as [3, 3], got {shown(shape)}")
    return tuple(map(int, sides))


def _is_count(value: Any, most: int) -> bool:
    return type(value) in (int, float) and 1 <= value <= most and not value % 1


def _scalar(form: dict[str, Any]) -> Scalar:
    kind = form.get("type", "number")
    if kind not in TYPES:
        raise Invalid(
            unknown_name("type", kind, TYPES)
            if type(kind) is str
            else f"expected {_FORMS}, got {shown(kind)}"
        )
    if form.keys().isdisjoint(_BINNING):
        return Scalar(kind)
    if kind == "flag":
        raise Invalid("a flag has no low, high or bins")
    if not {"low", "high"} <= form.keys() or not number(form["low"]) < number(form["high"]):
        raise Invalid("expected a low, and a high that is above it")
    if (bins := form.get("bins")) is not None and not _is_count(bins, limits.CHOICES):
        raise Invalid(f"expected 1 to {limits.CHOICES:,} bins, got {shown(bins)}")
    return Scalar(kind, float(form["low"]), float(form["high"]), bins and int(bins))


def _choice(names: Any) -> OneOf:
    if type(names) is not list or not names or not all(type(name) is str for name in names):
        raise Invalid(f'expected a list of names, got {shown(names)}; for numbers, say "integer"')
    if len(names) > limits.CHOICES:
        raise Invalid(f"a field may have up to {limits.CHOICES:,} choices")
    for name, times in Counter(map(_name, names)).items():
        if times > 1:
            raise Invalid(f"{name!r} is listed twice")
    return OneOf(len(names), names=tuple(names))


def _name(name: str) -> str:
    if len(name) > limits.FIELD_NAME or "\0" in name:
        raise Invalid(f"a name may have up to {limits.FIELD_NAME} characters, got {shown(name)}")
    return name


def _default(layout: Layout, value: Any) -> Any:
    """One item stands for all of a grid's."""
    if isinstance(layout, Grid) and type(value) is not list:
        for side in reversed(layout.shape):
            value = [value] * side
    try:
        return layout.unpack(iter(memoryview(layout.pack(value)).cast("f")))
    except Invalid as error:
        raise error.within("default") from None


def _as_before(form: Any, old: Layout | None) -> Any:
    """A grid's new choices need not repeat its shape."""
    if isinstance(old, Grid) and type(form) is list:
        return {"choices": form, "shape": list(old.shape)}
    return form


def _merged(old: Layout, new: Layout) -> Layout:
    match old, new:
        case OneOf(names=tuple(before)), OneOf(names=tuple(names)):
            return _choice(list(dict.fromkeys(before + names)))
        case Grid(), Grid():
            return replace(old, item=_merged(old.item, new.item))
        case Fields(), Fields():
            return with_fields(old, written_fields(new))
    return old
