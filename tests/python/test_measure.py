"""Timing the caller's own functions. No test depends on a time."""

import json
import os
import signal
import subprocess
import weakref

import bitroof
from support import QUICK, PackageTest, normal, np, read_only

NO_ROOF = {**QUICK, "roof": False}
KEYS = """workload benchmark kernel device isa threads cache time_s time_lo_s time_hi_s samples
    bytes flops footprint_bytes roof_share verified notes"""

COMMA_LOCALE = """LC_NUMERIC
decimal_point "<U002C>"
thousands_sep ""
grouping -1
END LC_NUMERIC
"""


def negate(x, y):
    np.negative(x, out=y)


class Measure(PackageTest):
    def setUp(self):
        super().setUp()
        self.x, self.y = read_only(normal(128, 256).T), np.empty((256, 128), np.float32)

    def measure(self, function, **options):
        return bitroof.measure(function, [self.x], [self.y], **{**NO_ROOF, **options})

    def test_settings_checks_and_functions_as_people_give_them(self):
        (row,) = self.measure(negate, settings={"n": 3, "tile": "8x8"}, check=lambda x, y: y == -x)
        self.assertEqual((row["settings"], row["verified"]), ("n=3 tile=8x8", True))
        with self.assertRaises(bitroof.WrongResultError):
            self.measure(negate, check=lambda x, y: y > 0)
        for functions in ([negate], {"a": None}):
            self.refuses("a dict of names and functions", self.measure, functions)

    def test_rows_for_several_functions(self):
        functions = {"negative": negate, "times </script>": lambda x, y: np.multiply(x, -1, out=y)}
        rows = self.measure(
            functions, check=lambda x, y: (y == -x).all(), flops=self.x.size, threads=1, roof=True
        )
        self.assertEqual([row["kernel"] for row in rows], list(functions))
        self.assertEqual(
            rows[0]["workload"],
            "custom kernel=negative arrays=fp32[256x128],fp32[256x128] threads=1 cache=rotate "
            "rotating_size=1048576",
        )
        for row in rows:
            self.assert_has_keys(row, KEYS)
            self.assertEqual((row["verified"], row["bytes"]), (True, 2 * self.x.nbytes))
            self.assertTrue(row["time_lo_s"] <= row["time_s"] <= row["time_hi_s"])
            self.assertGreater(row["roof_share"], 0)

    def test_copies_are_equal_and_outlive_the_call_only_if_kept(self):
        seen = {}
        self.measure(lambda x, y: seen.setdefault(x.ctypes.data, x), max_time=0.05)
        self.assertGreater(len(seen), 3)
        for x in seen.values():
            self.assert_same(x, self.x)
            self.assertEqual(x.strides, self.x.strides)
        memory = weakref.ref(x.base)
        del x
        seen.clear()
        self.assertIsNone(memory())

    def test_hot_and_flush_use_the_callers_arrays(self):
        for cache in "hot", "flush":
            count = np.zeros(1, np.int64)
            (row,) = bitroof.measure(
                lambda a: a.__iadd__(1), updated=[count], cache=cache, max_time=0.01, roof=False
            )
            self.assertGreater(count[0], row["samples"])
            self.assertEqual((row["bytes"], row["verified"]), (16, False))

    def test_an_output_that_was_not_written_fails_the_check(self):
        self.y[:] = -self.x
        with self.assertRaisesRegex(bitroof.WrongResultError, "lazy: failed its check"):
            self.measure({"lazy": lambda x, y: None}, check=lambda x, y: (y == -x).all())
        with self.assertRaisesRegex(AssertionError, "not equal"):
            self.measure(negate, check=np.testing.assert_array_equal)

    def test_exceptions_and_interrupts_come_through(self):
        calls = iter(range(3))
        with self.assertRaises(StopIteration):
            self.measure(lambda x, y: next(calls))
        with self.assertRaises(KeyboardInterrupt):
            self.measure(lambda x, y: os.kill(os.getpid(), signal.SIGINT), max_time=60)
        self.assertIs(signal.getsignal(signal.SIGINT), signal.default_int_handler)

    def test_bad_input(self):
        x, y = self.x, self.y
        self.refuses("outputs[0]: is read-only", bitroof.measure, negate, [y], [x])
        self.refuses("inputs[0]: has gaps", bitroof.measure, negate, [x[::2]], [y])
        self.refuses("overlap in memory", bitroof.measure, negate, [y], [y])
        self.refuses("must be a list", bitroof.measure, negate, x, y)
        self.refuses("give the arrays", bitroof.measure, negate)
        self.refuses("from 1 to 64", self.measure, {})
        self.refuses("max_time_s must be positive", self.measure, negate, max_time=0)
        self.refuses("'warm' is not one of hot", self.measure, negate, cache="warm")
        with self.assertRaisesRegex(bitroof.OutOfMemoryError, "is free"):
            self.measure(negate, rotating_size=1 << 60)

    def test_saved_rows_are_a_result_file(self):
        rows = self.measure(negate) + self.measure(negate, settings="again")
        path = self.folder / "rows.json"
        for given in rows, [{**row, "roof_share": np.float64("nan")} for row in rows]:
            bitroof.save(given, path)
            saved = json.loads(path.read_text())
            self.assertEqual((saved["schema"], saved["results"]), (1, rows))
            self.assertEqual(saved["machine"]["version"], bitroof.__version__)
        self.refuses("must end in .json", bitroof.save, rows, self.folder / "rows.txt")
        with self.assertRaises(TypeError):
            bitroof.save([{"time_s": object()}], path)
        self.assertEqual((self.files(), json.loads(path.read_text())), (["rows.json"], saved))
        path.write_text('{"hidden_size": 64}')
        self.refuses("not a bitroof result", bitroof.save, rows, path)
        self.assertEqual(path.read_text(), '{"hidden_size": 64}')

    def test_a_locale_with_decimal_commas(self):
        self.write("source", COMMA_LOCALE)
        localedef = ["localedef", "-c", "-i", "./source", "./commas"]
        subprocess.run(localedef, cwd=self.folder, capture_output=True)
        if not (self.folder / "commas" / "LC_NUMERIC").exists():
            self.skipTest("localedef needs the package locales")
        program = """
            import bitroof, locale, numpy
            locale.setlocale(locale.LC_NUMERIC, "commas")
            [row] = bitroof.measure(len, [numpy.ones(1)], flops=1 << 60, cache="hot", roof=False,
                                    max_time=0.01)
            print(locale.str(0.5), round(row["flops_per_s"] * row["time_s"] / 2**60, 6))
        """
        self.assertEqual(self.python(program, LOCPATH=str(self.folder)), "0,5 1.0")

    def test_a_result_that_is_not_counted_is_noted(self):
        functions = {"new": lambda x, _: x * x, "given": lambda x, y: np.square(x, out=y)}
        arrays = [np.ones((8, 8))], [np.ones((8, 8))]
        rows = bitroof.measure(functions, *arrays, roof=False, **QUICK)
        self.assertEqual(["not in its bytes" in row["notes"] for row in rows], [True, False])
