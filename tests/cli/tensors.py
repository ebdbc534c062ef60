"""Safetensors files for the checkpoint tests, read and written without the package."""

import functools
import json
import random
import struct
from typing import NamedTuple

from command import REPOSITORY, CommandTest

FUSED = ("fused8", "fused4", "fused2")
FP8 = ("fp8-tensorwise", "fp8-rowwise", "fp8-blockwise")
FORMATS = (*FUSED, *FP8, "int8-rowwise", "mxfp8", "mxfp4", "nvfp4")

IN, OUT, BACK = "in.safetensors", "out.safetensors", "back.safetensors"


class Tensor(NamedTuple):
    dtype: str
    shape: list
    data: bytes

    def rows(self):
        size = len(self.data) // self.shape[0]
        return [self.data[start : start + size] for start in range(0, len(self.data), size)]

    def take(self, indices):
        """The matrix of these rows."""
        rows = self.rows()
        return self._replace(
            shape=[len(indices), self.shape[1]], data=b"".join(rows[i] for i in indices)
        )

    def values(self):
        if self.dtype == "BF16":
            wide = bytearray(2 * len(self.data))
            wide[2::4], wide[3::4] = self.data[0::2], self.data[1::2]
            return Tensor("F32", self.shape, wide).values()
        code = {"F32": "<f", "F16": "<e"}[self.dtype]
        return [value for (value,) in struct.iter_unpack(code, self.data)]


def floats(shape, values, dtype="F32"):
    """BF16 drops the low bits."""
    data = struct.pack(f"<{len(values)}{'e' if dtype == 'F16' else 'f'}", *values)
    if dtype == "BF16":
        data = b"".join(data[i + 2 : i + 4] for i in range(0, len(data), 4))
    return Tensor(dtype, list(shape), data)


def normal(rows, cols, dtype="F32", seed=0):
    generator = random.Random(seed)
    return floats([rows, cols], [generator.gauss(0, 1) for _ in range(rows * cols)], dtype)


def framed(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def pack(tensors, metadata=None):
    header, end = {"__metadata__": metadata} if metadata else {}, 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + len(data)]}
        end += len(data)
    return framed(header, b"".join(tensor.data for tensor in tensors.values()))


def split(content):
    """The header, and where the data starts."""
    start = 8 + struct.unpack_from("<Q", content)[0]
    return json.loads(content[8:start]), start


def unpack(content):
    header, start = split(content)
    header.pop("__metadata__", None)
    tensors = {}
    for name, entry in header.items():
        first, end = entry["data_offsets"]
        tensors[name] = Tensor(entry["dtype"], entry["shape"], content[start + first : start + end])
    return tensors


@functools.cache
def vectors(name):
    return unpack((REPOSITORY / "tests" / "data" / f"{name}.safetensors").read_bytes())


class CheckpointTest(CommandTest):
    def read(self, name):
        return (self.folder / name).read_bytes()

    def load(self, name):
        return unpack(self.read(name))

    def metadata(self, name):
        return split(self.read(name))[0].get("__metadata__")

    def quantize(self, tensors, *format_and_flags):
        self.write(IN, pack(tensors))
        self.bitroof("quantize", IN, OUT, "--force", "--format", *format_and_flags)
        return self.load(OUT)

    def dequantize(self, *flags, source=OUT):
        self.bitroof("dequantize", source, BACK, "--force", *flags)
        return self.load(BACK)

    def assert_same(self, actual, expected):
        """For tensors or bytes, which may be too large for a diff."""
        if isinstance(expected, Tensor):
            self.assertEqual(actual[:2], expected[:2])
            actual, expected = actual.data, expected.data
        self.assertEqual(len(actual), len(expected))
        if actual != expected:
            first = next(i for i, pair in enumerate(zip(actual, expected)) if pair[0] != pair[1])
            self.fail(f"the bytes differ from offset {first} of {len(actual)}")
