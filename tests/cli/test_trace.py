"""`trace fit` and `trace generate`."""

import gzip
import json
import math
import os
import random
import shlex
import shutil
import zipfile
from collections import Counter
from unittest import mock

from command import QUICK, REPOSITORY, CommandTest, pick
from torch_files import Tensor, archive, load, members, saved, trace_of

DATA = REPOSITORY / "tests" / "data"
SAMPLE = DATA / "tbe" / "fbgemm_t4_bs256.pt.gz"
INDICES, OFFSETS = DATA / "tbe" / "indices.pt", DATA / "tbe" / "offsets.pt"
PAIR = ("--indices-file", INDICES, "--offsets-file", OFFSETS)
FIT, GENERATE = ("trace", "fit"), ("trace", "generate")


class TraceTest(CommandTest):
    def config(self, *words):
        return json.loads(self.text(*FIT, *words))


class Samples(TraceTest):
    def test_tables_of_the_dlrm_layout(self):
        rows = self.rows(*FIT, SAMPLE)
        self.assertEqual(
            pick(rows, "table", "bags", "lookups", "distinct", "E", "empty_bags", "longest_bag"),
            [
                (0, 256, 293, 54, 100, 84, 7),
                (1, 256, 0, 0, 1, 256, 0),
                (2, 256, 7637, 4910, 199995, 0, 48),
                (3, 256, 2016, 575, 2998, 0, 16),
            ],
        )

    def test_config_is_per_table(self):
        config = self.config(SAMPLE, "--tbe-embedding-dim", 64)
        self.assertEqual((config["T"], config["batch_params"]["B"]), (4, 256))
        self.assertEqual((config["Es"], config["Ds"]), ([100, 1, 199995, 2998], [64] * 4))
        self.assertEqual(config["pooling_params"]["Ls"], [n / 256 for n in (293, 0, 7637, 2016)])
        hottest = [params["heavy_hitters"][:3] for params in config["indices_params_list"]]
        self.assertEqual(hottest[:2], [[90 / 293, 35 / 293, 26 / 293], []])
        self.assertEqual(hottest[3], [325 / 2016, 152 / 2016, 84 / 2016])
        self.assertEqual(config["indices_params"]["index_dtype"], "torch.int32")

    def test_two_files(self):
        for shape in (("--tbe-num-tables", 2), ("--tbe-batch-size", 512)):
            report = self.report(*FIT, *PAIR, *shape)
            self.assertEqual(pick(report["results"], "bags", "lookups"), [(512, 8073), (512, 8260)])
        (whole,) = report["summary"]
        keys = ("E", "distinct", "empty_bags", "longest_bag", "hitters", "zipf_q")
        self.assertEqual(pick([whole], *keys), [(5000, 2855, 4, 33, 20, 1)])
        self.assert_close(whole["hitter_share"], 5878 / 16333)
        self.assertAlmostEqual(whole["zipf_s"], 1.04, delta=0.02)
        self.assertTrue(0 < whole["kl_bits"] < 0.02)

    def test_the_shape_is_never_guessed(self):
        for command in (FIT, ("bench", "tbe")):
            self.assert_refused((*command, *PAIR), "1024 bags", "--tbe-num-tables")

    def test_upstream_estimate(self):
        params, rest = self.text(*FIT, "--indices", INDICES).split("}\n")
        self.assertEqual(rest, "max_index=4999\nnum_indices=16333\n")
        params = json.loads(params + "}")
        self.assertAlmostEqual(params["zipf_s"], 1.04, delta=0.02)
        self.assert_close(params["heavy_hitters"][0], 1338 / 16333)

    def test_tables_and_max_rows(self):
        words = (*FIT, "--requests_data_file", SAMPLE, "--tables", "3,0", "--max-rows", 1000)
        self.assertIn("folded 1 of 2 tables", self.report(*words)["caveats"][0])
        rows = self.rows(*words, "--tbe-num-tables", 2)
        self.assertEqual(pick(rows, "table", "lookups"), [(3, 2016), (0, 293)])
        self.assertTrue(900 < rows[0]["E"] <= 1000)


class Files(TraceTest):
    def values(self, tensor, count):
        """With one index to a table, each E tells a value."""
        data = saved(tensor, Tensor(range(count + 1)))
        config = self.config(self.write("view.pt", data), "--tbe-batch-size", 1)
        return [rows - 1 for rows in config["Es"]]

    def test_views(self):
        dice = random.Random(1)
        storage = list(range(100000))
        for _ in range(12):
            shape = tuple(dice.randint(1, 6) for _ in range(dice.randint(0, 3)))
            strides = tuple(dice.choice((0, 1, 7, 900, 5000)) for _ in shape)
            places = [dice.choice((0, 3, 24000))]
            tensor = Tensor(storage, dice.choice("qif"), shape, strides, places[0])
            for size, stride in zip(shape, strides):
                places = [place + i * stride for place in places for i in range(size)]
            with self.subTest(shape=shape, strides=strides):
                self.assertEqual(self.values(tensor, len(places)), places)

    def test_containers(self):
        contents = members(Tensor([4, 4, 9]), Tensor([0, 1, 3]), Tensor([1, 2], "i", (2, 1)))
        clean = archive(contents)
        with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):
            zip64 = archive(contents)
        with mock.patch.object(zipfile, "crc32", return_value=0):
            unchecked = archive(contents)
        forms = {
            "clean.pt": clean,
            "zip64.pt": zip64,
            "no-checksums.pt": unchecked,
            "folder.pt": archive(contents, folder="größe 1/"),
            "gzip-without-saying.pt": gzip.compress(clean),
            "plain.pt.gz": clean,
            "two-members.pt.gz": gzip.compress(clean[:99]) + gzip.compress(clean[99:]),
        }
        for name, data in forms.items():
            with self.subTest(name):
                self.assertEqual(self.config(self.write(name, data))["Es"], [5, 10])

    def test_a_pipe(self):
        reading, writing = os.pipe()
        os.write(writing, gzip.compress(trace_of([[[1, 2]]])))
        os.close(writing)
        self.addCleanup(os.close, reading)
        self.assertEqual(self.rows(*FIT, "/dev/stdin", stdin=reading)[0]["lookups"], 2)

    def test_pruned_rows_become_no_lookups(self):
        (row,) = self.rows(*FIT, self.write("t.pt", trace_of([[[-1, 3], [-1, -1]]])))
        self.assertEqual(pick([row], "L", "lookups", "E"), [(2, 1, 4)])
        self.assertEqual(self.config("t.pt")["pooling_params"]["Ls"], [0.5])

    def test_weights_make_the_workload_weighted(self):
        for third, weighted in ((Tensor([0.5, 1, 2], "f"), True), (Tensor([1, 1, 1], "i"), False)):
            self.write("t.pt", saved(Tensor([4, 4, 9]), Tensor([0, 1, 2, 3]), third))
            self.assertEqual(self.config("t.pt", "--tbe-num-tables", 1)["weighted"], weighted)
            rows = self.rows("bench", "tbe", "--trace", "t.pt", "--tbe-num-tables", 1, *QUICK)
            self.assertEqual(rows[0]["weighted"], weighted)

    def test_hashed_ids_fold(self):
        name = self.write("t.pt", trace_of([[[2**62 + 5]]]))
        self.assert_refused((*FIT, name), "position 0", "--max-rows")
        self.assertEqual(self.config(name, "--max-rows", 16)["Es"], [6])


class Generating(TraceTest):
    FLAGS = ("--tbe-num-tables", 3, "--tbe-batch-size", 8, "--tbe-pooling-size", 5)

    def generate(self, name, *words):
        self.bitroof(*GENERATE, *words, "--output", name)
        return self.folder / name

    def test_layout(self):
        path = self.generate("t.pt.gz", *self.FLAGS, "--tbe-indices-dtype", 32)
        (indices, _), (offsets, _), (lengths, shape) = load(path)
        self.assertEqual((indices.itemsize, len(indices), offsets.itemsize), (4, 120, 8))
        self.assertEqual(list(offsets), list(range(0, 121, 5)))
        self.assertEqual((list(lengths), shape), ([5] * 24, (3, 8)))

    def test_seed(self):
        first, again, other = (
            self.generate("t.pt.gz", *self.FLAGS, "--seed", seed).read_bytes() for seed in (1, 1, 2)
        )
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)

    def test_batch_sizes_survive(self):
        ranks = ("--tbe-batch-vbe-sigma", 3, "--tbe-batch-vbe-ranks", 2)
        sizes, shape = load(self.generate("t.pt", *self.FLAGS, *ranks))[3]
        self.assertEqual(shape, (3, 2))
        totals = [sizes[i] + sizes[i + 1] for i in (0, 2, 4)]
        self.assertEqual(self.config("t.pt")["batch_params"]["Bs"], totals)

    def test_the_file_replays(self):
        ranks = ("--tbe-batch-vbe-sigma", 3, "--tbe-batch-vbe-ranks", 2)
        for words in ((), ranks):
            path = self.generate("t.pt.gz", *self.FLAGS, "--tbe-num-embeddings", 99, *words)
            rows = self.rows("bench", "tbe", "--trace", path, "--tbe-embedding-dim", 8, *QUICK)
            self.assertEqual(
                pick(rows, "T", "lookups", "verified"), [(3, len(load(path)[0][0]), True)] * 2
            )

    def test_what_the_file_cannot_hold_is_noted(self):
        report = self.report(*GENERATE, DATA / "tbe" / "per_table.json", "--output", "t.pt")
        self.assertRegex(" ".join(report["caveats"]), "no dims.*share a table")

    def test_upstream_generate(self):
        words = ("--hitters", "0.3,0.1", "--zipf", 2, 1.1, "-e", 50, "-n", 20000)
        indices, shape = load(self.generate("i.pt", *words))
        self.assertEqual((shape, max(indices)), ((20000,), 49))
        self.assertAlmostEqual(indices.count(0) / 20000, 0.3, delta=0.015)

    def test_examples_run(self):
        for source, name in ((SAMPLE, "requests.pt.gz"), (INDICES, "."), (OFFSETS, ".")):
            shutil.copy(source, self.folder / name)
        for command in (FIT, GENERATE):
            text = self.text(*command, "--help")
            self.assert_fits(text)
            for example in text.split("Examples:\n")[1].splitlines():
                self.assert_fits(self.text(*shlex.split(example)[1:]))


class RoundTrip(TraceTest):
    def test_the_fit_finds_what_was_drawn(self):
        lookups, rows = 200000, 1000
        for q, s in ((1, 1.0), (20, 1.3), (4, 0.6)):
            words = ("--zipf", q, s, "-e", rows, "-n", lookups, "--output", "t.pt")
            self.bitroof(*GENERATE, *words)
            self.bitroof(*FIT, "t.pt", "--output", "w.json")
            params = json.loads((self.folder / "w.json").read_text())["indices_params"]
            hitters = params["heavy_hitters"]
            drawn = [(k + q) ** -s for k in range(rows)]
            tail = [(k + params["zipf_q"]) ** -params["zipf_s"] for k in range(len(hitters), rows)]
            scale, total = (1 - sum(hitters)) / sum(tail), sum(drawn)
            fitted = hitters + [weight * scale for weight in tail]
            with self.subTest(q=q, s=s):
                self.assertAlmostEqual(params["zipf_s"], s, delta=0.1)
                bits = sum(p / total * math.log2(p / total / f) for p, f in zip(drawn, fitted))
                self.assertLess(bits, 0.003)

    def test_the_generated_trace_resembles_the_first(self):
        self.bitroof(*FIT, SAMPLE, "--output", "w.yaml")
        self.bitroof(*GENERATE, "w.yaml", "--output", "t.pt")
        (indices, _), (offsets, _), _ = load(self.folder / "t.pt")
        self.assertEqual(list(offsets[::256]), [0, 293, 293, 7930, 9946])
        for table, rows, distinct, hottest in (
            (0, 100, 54, 90),
            (2, 199995, 4910, 355),
            (3, 2998, 575, 325),
        ):
            counts = Counter(indices[offsets[256 * table] : offsets[256 * table + 256]])
            self.assertLess(max(counts), rows)
            self.assertAlmostEqual(len(counts) / distinct, 1, delta=0.1)
            self.assertAlmostEqual(counts[0], hottest, delta=4 * math.sqrt(hottest))

    def test_traces_from_another_generator_keep_their_distinct_rows(self):
        dice, lookups = random.Random(1), 5120
        ids = dice.sample(range(10**9), 50000)
        weights = [(k + 1) ** -1.05 for k in range(len(ids))]
        tables = [
            dice.choices(range(len(ids)), weights, k=lookups),
            dice.choices(ids, weights, k=lookups),
            dice.choices(range(3000), k=lookups),
            ids[:lookups],
            range(lookups),
        ]
        trace = self.write("t.pt", trace_of([[table] for table in tables]))
        fitted = self.rows(*FIT, trace, "--output", "w.json")
        self.bitroof(*GENERATE, "w.json", "--output", "again.pt")
        for table, row, again in zip(tables, fitted, self.rows(*FIT, "again.pt")):
            self.assertAlmostEqual(row["fitted_distinct"] / len(set(table)), 1, delta=0.05)
            self.assertAlmostEqual(again["distinct"] / len(set(table)), 1, delta=0.1)
        self.assertAlmostEqual(fitted[0]["zipf_s"], 1.05, delta=0.03)
        self.assertEqual([row["fitted_E"] > row["E"] for row in fitted], [False] * 4 + [True])
        self.assertIn("the config's table is larger", fitted[4]["notes"])
        (capped,) = self.rows(*FIT, trace, "--tables", 4, "--max-rows", 6000)
        self.assertEqual(capped["fitted_E"], 6000)
        self.assertIn("a loose fit", capped["notes"])

    def test_every_fitted_config_loads(self):
        tables = [[[0, 0]], [[0, 1, 2, 2]], [list(range(9))], [[90, 7, 7]], [[]], [range(500)]]
        self.bitroof(*FIT, self.write("t.pt", trace_of(tables)), "--output", "w.json")
        for params in json.loads((self.folder / "w.json").read_text())["indices_params_list"]:
            self.assertLessEqual(sum(params["heavy_hitters"]), 1)
        (row,) = self.rows(*GENERATE, "w.json", "--output", "again.pt")
        self.assertEqual(pick([row], "T", "bags", "lookups"), [(6, 6, 518)])
