"""bench tbe, with FBGEMM's command lines, configs and traces."""

import json
import re

from command import REPOSITORY, CommandTest, environment, parse_json, pick
from torch_files import trace_of

SAMPLES = REPOSITORY / "tests" / "data" / "tbe"
TRACE = SAMPLES / "fbgemm_t4_bs256.pt.gz"
PAIR = ("--indices-file", SAMPLES / "indices.pt", "--offsets-file", SAMPLES / "offsets.pt")
TBE = ("bench", "tbe", "--threads", 1, "--rotating-size", "256KiB", "--bench-iterations", 2)
SMALL = (*TBE, "--tbe-num-tables", 3, "--tbe-num-embeddings", 500, "--tbe-embedding-dim", 16)
SMALL += ("--tbe-batch-size", 8, "--tbe-pooling-size", 5)


class SamplesTest(CommandTest):
    def forward(self, *words):
        forward, backward = self.rows(*TBE, *words)
        self.assertEqual(
            pick([forward, backward], "phase", "verified"), [("forward", True), ("backward", True)]
        )
        return forward

    def test_fixed(self):
        row = self.forward("--tbe-config", SAMPLES / "fixed_2025.json")
        self.assertEqual([row[key] for key in "TEDBL"], [8, 20000, 64, 128, 10])
        self.assertEqual(pick([row], "bags", "lookups", "output_values"), [(1024, 10240, 65536)])
        self.assertEqual(row["fbgemm_bytes"], 2883584)
        self.assertEqual(row["bytes"], 2883584 + 8 * (10240 + 1025))
        self.assert_close(row["lookups_per_s"], 10240 / row["time_s"])

    def test_variable_batches_and_lengths(self):
        row = self.forward("--tbe-config", SAMPLES / "vbe_varlen_2025.yaml")
        self.assertTrue(row["weighted"])
        self.assertAlmostEqual(row["bags"] / 6, 127, delta=35)
        self.assertAlmostEqual(row["lookups"] / row["bags"], 11.5, delta=0.6)

    def test_mixed_dims(self):
        row = self.forward("--tbe-config", SAMPLES / "mixed_uniform.yaml")
        self.assertEqual((row["bags"], row["output_values"] % (128 * 4)), (640, 0))
        self.assertEqual(row["D"], row["output_values"] // 640)
        self.assertAlmostEqual(row["lookups"] / 640, 8, delta=0.6)

    def test_per_table_lists(self):
        row = self.forward("--tbe-config", SAMPLES / "per_table.json")
        self.assertEqual(
            pick([row], "bags", "lookups", "output_values", "table_bytes"),
            [(448, 2592, 23552, 4 * 3716800)],
        )

    def test_traces(self):
        row = self.forward("--trace", TRACE, "--tbe-embedding-dim-list", "4,8,4,12")
        self.assertEqual(pick([row], "T", "B", "lookups"), [(4, 256, 9946)])
        self.assertEqual(row["table_bytes"], 16 * (100 + 2 * 1 + 199995 + 3 * 2998))
        row = self.forward(
            *("--requests_data_file", TRACE, "--tables", "3,0", "--max-rows", 1000),
            *("--tbe-weighted", "--tbe-indices-dtype", 64, "--tbe-offsets-dtype", 32),
        )
        self.assertEqual(pick([row], "T", "lookups"), [(2, 2016 + 293)])
        self.assertLessEqual(row["table_bytes"], 1100 * 512)
        self.assertEqual(row["bytes"], 2309 * (512 + 8 + 4) + 513 * 4 + 512 * 512)
        self.assertEqual(self.forward("--trace", TRACE, "--tables", 1)["lookups"], 0)

    def test_the_older_commands_replay(self):
        flags = "--num-tables 2 --batch-size 512 --num-embeddings 6000 --embedding-dim 8"
        row = self.forward("device", *PAIR, *flags.split(), "--bag-size", 31)
        self.assertEqual([row[key] for key in [*"TEBL", "lookups"]], [2, 6000, 512, 16, 16333])
        self.assert_refused(
            (*TBE, *PAIR, "--num-tables", 2, "--num-embeddings", 4999), "--num-embeddings", "4999"
        )


class BenchTest(CommandTest):
    def test_dtypes_side_by_side(self):
        dtypes = "fp32,fp16,bf16,fp8,nfp8,int8,int4,int2,fused8,fused4,fused2"
        names, rows = dtypes.split(","), self.rows(*SMALL, "--emb-weights-dtype", dtypes)
        self.assertEqual(
            pick(rows, "phase", "weights_dtype"),
            [("forward", name) for name in names] + [("backward", name) for name in names[:3]],
        )
        row_bytes = [64, 32, 32, 16, 16, 20, 12, 8, 24, 12, 8]
        for row, size, sqnr in zip(rows, row_bytes, [145, 74, 56, 32, 32, 48, 24, 10, 48, 24, 10]):
            self.assertEqual(row["table_bytes"], 1500 * size)
            self.assertAlmostEqual(row["sqnr_db"], sqnr, delta=5)
            self.assert_close(row["speedup"], rows[0]["time_s"] / row["time_s"])
        self.assertEqual(len({row["workload"] for row in rows}), len(rows))
        self.assert_fits(self.text(*SMALL, "--emb-weights-dtype", "fp16,int4"))

    def test_every_option_passes_its_check_and_names_its_rows(self):
        workloads = []
        for words in [
            "",
            "--emb-pooling-mode MEAN",
            "--emb-pooling-mode none --tbe-pooling-vl-sigma 4",
            "--emb-pooling-mode mean --tbe-weighted --tbe-batch-sizes-list 1,9,4",
            "--tbe-weighted --weighted-num-requires-grad 1 --emb-output-dtype bf16",
            "--no-row-wise --emb-weights-dtype fp16 --emb-stochastic-rounding",
            "--emb-op-type dense --tbe-weighted --emb-weights-dtype bf16",
            "--tbe-feature-table-map 1,0,0 --tbe-mixed-dim --emb-output-dtype fp16",
            "--tbe-batch-vbe-sigma 3 --tbe-batch-vbe-ranks 4 --emb-bounds-check 6",
            "--tbe-indices-hitters 1 --emb-bounds-check 3",
            "--pooling-list 0,0.5,300 --tbe-indices-dtype 32",
            "--pooling-list 0,0,0 --emb-pooling-mode none",
        ]:
            with self.subTest(words=words):
                forward, backward = self.rows(*SMALL, *words.split())
                workloads += [forward["workload"], backward["workload"]]
        self.assertEqual(len(set(workloads)), len(workloads))

    def test_no_lookups_give_no_rates(self):
        pruned = ("--trace", self.write("t.pt", trace_of([[[-1, -1]]])))
        for words in ((*SMALL, "--pooling-list", "0,0,0"), (*TBE, *pruned)):
            for row in self.rows(*words, "--emb-weights-dtype", "fp32,fp16"):
                keys = ("roof_share", "speedup", "lookups_per_s", "bytes_per_s", "sqnr_db")
                self.assertEqual(pick([row], *keys), [(None,) * 5])
                self.assertIn("no row is looked up", row["notes"])

    def test_a_share_of_the_roof_is_at_most_the_whole(self):
        for lengths in ("0,0,0.2", "5,5,5"):
            words = ("--pooling-list", lengths, "--emb-weights-dtype", "fp32,fp16,bf16,int8")
            for row in self.rows(*SMALL, *words, "--cache", "hot,rotate,flush"):
                if row["gather_s"] > row["time_s"]:
                    self.assertEqual((row["roof_share"], "no roof" in row["notes"]), (None, True))
                else:
                    self.assert_close(row["roof_share"], row["gather_s"] / row["time_s"])
        self.assertIsNone(self.rows(*SMALL, "--emb-op-type", "dense")[1]["roof_share"])

    def test_backward_counts_no_gradient_of_an_empty_bag(self):
        _, backward = self.rows(*SMALL, "--pooling-list", "0,0,1")
        self.assertEqual(backward["bytes"], 8 * (8 + 25) + 8 * 64 + 2 * 8 * (64 + 4))

    def test_the_speedup_is_over_the_widest_dtype(self):
        narrow, wide = self.rows(*SMALL, "--emb-weights-dtype", "int4,fused8")
        self.assertEqual(wide["speedup"], 1)
        self.assertIn("not clearly faster or slower than fused8", narrow["notes"])  # of 2 samples

    def test_caveats_go_into_every_form(self):
        config = {**json.loads((SAMPLES / "fixed_2025.json").read_text()), "owner": "me"}
        for words, caveat in [
            ((*TBE, "--trace", TRACE, "--max-rows", 1000), "--max-rows folded 2 of 4 tables"),
            ((*TBE, "--tbe-config", self.write("w.json", config)), "unknown key owner"),
            ((*SMALL, "--tbe-weighted", "--emb-pooling-mode", "none"), "get no weights"),
            ((*SMALL, "--emb-stochastic-rounding"), "stochastic rounding has no effect"),
        ]:
            for name in ("out.json", "out.csv", "out.html"):
                self.bitroof(*words, "--output", name)
                self.assertIn(caveat, " ".join(self.report("report", name)["caveats"]))
                (self.folder / name).unlink()

    def test_settings_multiply(self):
        words = [word if word != 1 else "1,2" for word in SMALL]
        rows = self.rows(*words, "--cache", "hot,rotate", "--emb-output-dtype", "fp32,fp16")
        self.assertEqual(len(set(pick(rows, "phase", "threads", "cache", "output_dtype"))), 16)
        for row in rows:
            self.assertEqual(row["footprint_bytes"] >= 256 * 1024, row["cache"] == "rotate")
            self.assertEqual(row["requests"] > 1, row["cache"] == "rotate")
            self.assertEqual(row["samples"], 2)

    def test_requests_and_seeds(self):
        varied = (*SMALL, "--tbe-pooling-vl-sigma", 4, "--bench-num-requests", 3)
        first, again, other = (self.rows(*varied, "--seed", seed)[0] for seed in (1, 1, 2))
        facts = pick([first, again, other], "lookups", "sqnr_db", "footprint_bytes")
        self.assertEqual(facts[0], facts[1])
        self.assertNotEqual(facts[0], facts[2])
        self.assertEqual((first["requests"], first["workload"]), (3, other["workload"]))
        self.assertGreaterEqual(first["footprint_bytes"], 256 * 1024)

    def test_log_lines(self):
        result = self.bitroof(*SMALL, "--json")
        lines = result.stderr.splitlines()[-5:]
        self.assertEqual(
            lines[:3],
            [
                "INFO:root:Managed option: 3",
                "INFO:root:Embedding parameters:  0.00 GParam,  0.00 GB",
                "INFO:root:Accessed weights per batch:  0.00 GB",
            ],
        )
        shape = "B: 8, E: 500, T: 3, D: 16, L: 5,"
        starts = f"Forward, {shape} W: False,", f"Backward, {shape}"
        for line, start, row in zip(lines[3:], starts, parse_json(result.stdout)["results"]):
            match = re.fullmatch(rf"INFO:root:{start} BW:  (\d+\.\d\d) GB/s, T: (\d+)us", line)
            rate, time = map(float, match.groups())
            self.assertAlmostEqual(rate, row["bytes"] / row["mean_time_s"] / 1e9, delta=0.0051)
            self.assertAlmostEqual(time, row["mean_time_s"] * 1e6, delta=0.51)

    def test_chrome_traces(self):
        forward, _ = self.rows(*SMALL, "--bench-export-trace")
        both, first = self.files()
        self.assertRegex(f"{first} {both}", r"split_tbe_fwd_trace_(\d+)\.json \w+_bwd_trace_\1\.")
        events = json.loads((self.folder / both).read_text())["traceEvents"]
        self.assertEqual(
            pick(events, "name", "ph"), [("forward", "X")] * 2 + [("backward", "X")] * 2
        )
        self.assertEqual(json.loads((self.folder / first).read_text())["traceEvents"], events[:2])
        mean_us = (events[0]["dur"] + events[1]["dur"]) / 2
        self.assertAlmostEqual(mean_us, forward["mean_time_s"] * 1e6, delta=0.002)

    def test_pasted_command_lines(self):
        today = """device-with-speclist --tbe-num-embeddings-list 100,20 --tbe-mixed-dim
            --tbe-embedding-dim-list 8,16 --pooling-list 2.5,4 --tbe-batch-sizes-list 4,6
            --tbe-batch-vbe-sigma 1 --tbe-batch-vbe-ranks 2 --bench-num-requests -1
            --bench-warmup-iterations 3 --bench-flush-gpu-cache-size 40 --upload-perf-data
            --emb-location HOST --emb-cache-dtype fp16 --cache-load-factor 0.2 --row-wise
            --ssd-prefix /tmp/ssd --emb-op-type Split"""
        result = self.bitroof(*TBE, *today.split(), "--json")
        row = parse_json(result.stdout)["results"][0]
        self.assertEqual(pick([row], "lookups", "bounds_check"), [(34, "warning")])
        for flag in ("vbe-sigma", "flush-gpu", "upload-perf", "cache-dtype", "load-factor", "ssd"):
            self.assertIn(flag, result.stderr)
        early = """device --weights-precision fp16 --cache-precision fp32 --output-dtype bf16 --stoc
            --pooling mean --managed device"""
        row = self.rows(*SMALL, *early.split())[1]
        self.assertEqual(
            pick([row], "weights_dtype", "output_dtype", "pooling", "bounds_check"),
            [("fp16", "bf16", "mean", "none")],
        )
        self.assertIn("stochastic_rounding", row["workload"])

    def test_another_name_for_a_dtype_keeps_the_bounds_check(self):
        rows = self.rows(*SMALL, "--emb-weights-dtype", "int8,nbit4")
        self.assertEqual(
            pick(rows, "weights_dtype", "bounds_check"), [("int8", "warning"), ("int4", "warning")]
        )

    def test_the_variable_overrides_the_bounds_check(self):
        env = environment(FBGEMM_TBE_BOUNDS_CHECK_MODE=4)
        row = self.rows(*SMALL, "--bounds-check-mode", 0, env=env)[0]
        self.assertEqual(row["bounds_check"], "ignore")

    def test_dry_run(self):
        words = ("bench", "tbe", "--tbe-num-tables", 8, "--dry-run", "--rotating-size", "1MiB")
        report = self.report(*words, "--emb-weights-dtype", "fp16,int4")
        plan, tables = report["summary"][0], 8e5 * (256 + 4 + 68)
        self.assertEqual((report["results"], plan["planned_rows"]), ([], 3))
        self.assertTrue(tables < plan["memory_bytes"] < 1.2 * tables, plan)

    def test_a_dry_run_counts_the_trace_and_its_pruned_lookups(self):
        def planned(bag, dtype):
            trace = ("--trace", self.write("t.pt", trace_of([[bag]])))
            plan = self.report(*TBE, *trace, "--emb-weights-dtype", dtype, "--dry-run")
            return plan["summary"][0]["memory_bytes"]

        self.assertEqual(planned([0] * 1001, "int8") - planned([0], "int8"), 8000)
        self.assertEqual(planned([-1] * 1000, "fp32"), planned([0] * 1000, "fp32"))

    def test_refusals(self):
        for words, *fragments in [
            ("--emb-location managed", "--emb-location", "managed memory needs a GPU"),
            ("--managed MANAGED_CACHING", "--managed", "managed_caching is not supported"),
            ("--emb-location mtia", "mtia is not supported"),
            ("--emb-op-type ssd", "ssd is not supported"),
            ("--emb-uvm-host-mapped", "--emb-uvm-host-mapped", "host-mapped memory needs a GPU"),
            ("--emb-weights-dtype mx4", "mx4 is not supported"),
            ("--emb-output-dtype int8", "--emb-output-dtype", "int8 is not supported"),
            ("--emb-bounds-check 7", "--emb-bounds-check", "0 to 6"),
            ("--bench-iterations 0", "--bench-iterations"),
            ("--row-wise --no-row-wise", "disagree"),
            ("--weighted-num-requires-grad 33", "33", "32 features"),
            ("--weighted-num-requires-grad 3", "needs --tbe-weighted"),
            ("--bench-trace-url a.json", "needs --bench-export-trace"),
            ("--emb-pooling-mode none --tbe-mixed-dim", "equal dims"),
            ("--pooling none --tbe-batch-vbe-sigma 0 --tbe-batch-vbe-ranks 1", "one batch size"),
            ("--tbe-num-embeddings 1e12", "E=1000000000000", "does not fit"),
            ("--tbe-num-embeddings 1e12 --tbe-embedding-dim 1e12", "does not fit"),
            ("--tbe-batch-size 1e12 --tbe-pooling-size 1e12", "B=1000000000000", "does not fit"),
            ("--bench-num-requests 1e7", "does not fit"),
            ("--max-rows 5", "--max-rows applies only to a trace"),
            (f"--trace {TRACE} --tbe-indices-zipf 1 1", "--tbe-indices-zipf", "trace"),
            (f"--trace {TRACE} --dump-config a.json", "trace fit"),
            ("--bench-export-trace --bench-trace-url {rank}.json", "{rank}"),
            ("--bench-export-trace --bench-trace-url no/a.json", "--bench-trace-url", "no/a.json"),
            ("nbit-cpu", "device-with-speclist"),
            ("requests.pt", "requests.pt: a trace goes after --trace"),
        ]:
            with self.subTest(words=words):
                self.assert_refused(("bench", "tbe", *words.split()), *fragments)
        self.assertEqual(self.files(), [])
