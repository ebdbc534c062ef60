"""The exceptions, and the checks of plain arguments that raise them."""

from __future__ import annotations

import operator
from collections.abc import Collection, Sequence
from typing import Any


class Error(Exception):
    """Carries the message of the library or the command."""

    results: Sequence[dict[str, Any]] = ()
    """The rows that a command finished before it failed."""


class InputError(Error, ValueError):
    """A bad argument or file, or a request that the device cannot serve. Nothing was written."""


class OutOfMemoryError(Error, MemoryError):
    """The work does not fit in the device's memory."""


class DeviceError(Error, RuntimeError):
    """A device, driver or instruction set is missing, or the system failed."""


class WrongResultError(Error):
    """A kernel failed the check that precedes its timing, or a comparison found a regression."""


def folded(name: object) -> str:
    """As on the command line, case is ignored, and - is _."""
    return str(name).lower().replace("-", "_")


def choose(what: str, value: object, names: Collection[str]) -> str:
    if isinstance(value, str) and value in names:
        return value
    spellings = {folded(name): name for name in names}
    found = spellings.get(folded(value))
    if found is None:
        raise InputError(f"{what}: {value!r} is not one of {', '.join(spellings.values())}")
    return found


def choose_index(what: str, value: object, names: Sequence[str]) -> int:
    return names.index(choose(what, value, names))


def natural(what: str, value: Any, bits: int = 63) -> int:
    """ctypes would wrap a number that is too large without a word."""
    try:
        number = operator.index(value)
    except TypeError:
        number = int(value) if isinstance(value, float) and value.is_integer() else -1
    if not 0 <= number < 1 << bits:
        raise InputError(f"{what}: {value!r} is not a whole number from 0 to 2^{bits} - 1")
    return number
