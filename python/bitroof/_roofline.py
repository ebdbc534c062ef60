"""The roofline, also for layers that are given as dicts."""

from __future__ import annotations

import csv
import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from typing import Any

from ._command import run
from ._errors import InputError
from ._results import Results, Row, records, save

Layer = Mapping[str, Any]


def _record(layer: Layer, keeps_m: bool) -> dict[str, Any]:
    """The command reads `tokens` only beside `active_count`, as its own files have them."""
    record = {key: layer[key] for key in ("name", "K", "N", "count") if key in layer}
    record.update(before=layer.get("before"), shares_input=layer.get("shares_input"))
    if keeps_m and "M" in layer:
        record["M"] = layer["M"]
    if keeps_m and "tokens" in layer:
        record.update({key: layer.get(key) for key in ("tokens", "active_count", "active_experts")})
    return record


def _has_its_own_m(layer: Layer) -> bool:
    return layer.get("tokens") is not None and layer.get("M", layer["tokens"]) != layer["tokens"]


def _in_terms_of_the_list(message: str, path: str) -> str:
    """The caller has never seen the file, whose first layer is in line 2."""
    line = re.escape(f"--shapes: {path}: ") + r"line (\d+)"
    message = re.sub(line, lambda found: f"shapes[{int(found[1]) - 2}]", message)
    return message.replace(f"--shapes: {path}", "shapes")


def _run_on(layers: Iterable[Layer], flags: dict[str, Any]) -> Results:
    """A list in --M replaces each layer's own."""
    records = [_record(layer, keeps_m=flags.get("M") is None) for layer in layers]
    columns = list(dict.fromkeys(key for record in records for key in record))
    with tempfile.TemporaryDirectory(prefix="bitroof-") as folder:
        path = os.path.join(folder, "layers")
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns, quoting=csv.QUOTE_ALL)
            writer.writeheader()
            writer.writerows(records)
        try:
            return run("roofline", shapes=path, **flags)
        except InputError as error:
            error.args = (_in_terms_of_the_list(str(error), path),)
            raise


def with_outcomes(results: Iterable[Mapping[str, Any]]) -> list[Row]:
    """Plain rows. Those that were measured, but stored without an outcome, get the command's."""
    rows = records("results", results)
    if all(row.get("outcome") or row.get("b_fp8_e2e_spdp") is None for row in rows):
        return rows
    with tempfile.TemporaryDirectory(prefix="bitroof-") as folder:
        path = os.path.join(folder, "rows.json")
        save(rows, path)
        return [{**row, "outcome": read["outcome"]} for row, read in zip(rows, run("report", path))]


def roofline(
    shapes: str | os.PathLike[str] | Iterable[Layer] | None = None, **flags: Any
) -> Results:
    """`bitroof roofline`. Each keyword is a flag: model="llama-3.1-8b", M=[1, 16], measure=True.

    `shapes` may also be dicts with M, K and N, and optionally name and count, such as those of
    bitroof.torch.layers. before="auto" then takes each one's before and shares_input.
    """
    if shapes is None or isinstance(shapes, (str, os.PathLike)):
        return run("roofline", shapes=shapes, **flags)
    layers = records("shapes", shapes)
    if not layers or not all("K" in layer and "N" in layer for layer in layers):
        raise InputError("shapes: must hold at least one layer, each a dict with M, K and N")
    if flags.get("M") is not None and any(map(_has_its_own_m, layers)):
        raise InputError(
            "M: the layers ran at different M, as experts do, so one number cannot replace them; "
            "record them again with an input of the size that you want"
        )
    return _run_on(layers, flags)
