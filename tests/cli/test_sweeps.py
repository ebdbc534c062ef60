"""--shard, --resume, and what a killed sweep leaves."""

import json
import os
import signal
import time

from command import PRESET, QUICK, TINY_LLAMA, CommandTest, environment, pick
from tensors import floats, pack

GEMM = ("bench", "gemm", "--kernels", "bf16,int8", "--K", "64", "--N", "32", *QUICK)
PREDICTION = ("roofline", "--model", "qwen3-0.6b", *PRESET)
MEASURED = ("roofline", "--model", "tiny.json", "--M", "1,2", "--recipe", "mxfp4", "--measure")

TBE = (
    *("bench", "tbe", "--tbe-num-tables", "2", "--tbe-num-embeddings", "100"),
    *("--tbe-batch-size", "4", "--emb-output-dtype", "fp32,fp16", *QUICK),
)

SWEEPS = [
    ("bench", "gemm", "--model", "tiny.json", "--M", "1", "--kernels", "bf16,int8", *QUICK),
    ("bench", "linear", "--M", "16,32,48", "--K", "32", "--N", "32", *QUICK),
    ("bench", "quantize", "--rows", "4,8", "--cols", "32,64", "--dtype", "fp32", *QUICK),
    (*MEASURED, *QUICK),
    TBE,
    PREDICTION,
]


def slurm(task, first, last, count, step=1):
    values = {"ID": task, "MIN": first, "MAX": last, "COUNT": count, "STEP": step}
    return environment(**{f"SLURM_ARRAY_TASK_{name}": value for name, value in values.items()})


class SweepTest(CommandTest):
    def setUp(self):
        super().setUp()
        # mxfp4 cannot run down_proj, whose rows therefore belong to no step.
        self.write("tiny.json", {**TINY_LLAMA, "intermediate_size": 144})

    def saved(self, name):
        return json.loads((self.folder / name).read_text())

    def shards(self, words, count, *indices):
        names = [f"{index}.json" for index in indices or range(count)]
        for name in names:
            (self.folder / name).unlink(missing_ok=True)
            self.bitroof(*words, "--shard", f"{name[:-5]}/{count}", "--output", name)
        return names


class Shards(SweepTest):
    def test_merged_shards_have_the_rows_of_one_run(self):
        for words in SWEEPS:
            with self.subTest(words):
                names = self.shards(words, 3)
                parts = [self.saved(name)["results"] for name in names]
                merged = self.report("report", *reversed(names))
                whole = pick(self.rows(*words), "workload")
                self.assertEqual(pick(merged["results"], "workload"), whole)
                self.assertEqual(sum(map(len, parts)), len(whole))
                self.assertTrue(all(parts) and merged["complete"])

    def test_shares_are_balanced_in_rows_and_in_sizes(self):
        sizes = ("--M", "1,2,3,4", "--K", "64", "--N", "16,32,48,4096", *PRESET)
        for index in range(4):
            rows = self.rows("roofline", *sizes, "--shard", f"{index}/4")
            self.assertEqual(sorted(row["N"] for row in rows), [16, 32, 48, 4096])
        plan = self.report(*GEMM, "--M", "1,2,3,4", "--shard", "1/2", "--dry-run")["summary"]
        self.assertEqual(pick(plan, "planned_rows"), [(4,)])

    def test_totals_wait_for_every_shard(self):
        self.write("tiny.json", TINY_LLAMA)
        names = self.shards((*MEASURED, *QUICK), 2)
        self.assertEqual(pick(self.saved(names[0])["summary"], "b_fp8_e2e_s"), [(None,)] * 2)
        merged = self.report("report", *names)
        self.assertEqual(len(merged["summary"]), 2)
        for total in merged["summary"]:
            rows = [row for row in merged["results"] if row["tokens"] == total["tokens"]]
            times_s = [
                row["active_count"] * row["b_bf16_e2e_s" if row["stays_wide"] else "b_fp8_e2e_s"]
                for row in rows
            ]
            self.assert_close(total["b_fp8_e2e_s"], sum(times_s))

    def test_missing_shards_are_named(self):
        names = self.shards(PREDICTION, 8, 0, 2, 3, 7)
        self.write("2.json", {**self.saved("2.json"), "complete": False})
        result = self.bitroof("report", *names, "--output", "all.json")
        for text in (result.stderr, result.stdout, self.text("report", "all.json")):
            self.assertIn("shards 1,4-6 of 8 are missing; shard 2 of 8 is unfinished", text)
        self.assertFalse(self.saved("all.json")["complete"])
        self.assertRegex(self.saved("all.json")["sources"][0]["gaps"], "^shards 1,4-6")
        self.write("copy.json", self.saved("3.json"))
        self.assert_refused(("report", *names, "copy.json"), "copy.json", "shard 3")

    def test_csv_knows_its_shard(self):
        for index in (0, 2):
            self.bitroof(*GEMM, "--M", "1,2", "--shard", f"{index}/3", "--output", f"{index}.csv")
        result = self.bitroof("report", "0.csv", "2.csv", "--output", "all.csv")
        self.assertIn("shard 1 of 3 is missing", result.stdout)
        merged = self.report("report", "all.csv")
        self.assertFalse(merged["complete"])
        self.assertIn("0.csv: shard 1 of 3 is missing", merged["caveats"])

    def test_times_from_different_machines_are_not_added_up(self):
        self.write("tiny.json", TINY_LLAMA)
        names = self.shards((*MEASURED, *QUICK), 2)
        other = self.saved(names[1])
        self.write(names[1], {**other, "machine": {**other["machine"], "cpu": "Another"}})
        merged = self.report("report", *names)
        self.assertEqual(pick(merged["summary"], "b_fp8_e2e_s"), [(None,)] * 2)
        self.assertIn("different machines", merged["caveats"][-1])

    def test_shards_of_a_changed_file_do_not_complete_each_other(self):
        words = ("roofline", "--model", "tiny.json", *PRESET)
        self.shards(words, 2, 0)
        self.write("tiny.json", TINY_LLAMA)
        self.shards(words, 2, 1)
        self.assertFalse(self.report("report", "0.json", "1.json")["complete"])

    def test_shards_of_different_sweeps_do_not_complete_each_other(self):
        self.shards(PREDICTION, 2, 0)
        self.shards((*PREDICTION, "--recipe", "int8"), 2, 1)
        self.assertEqual(self.bitroof("report", "0.json", "1.json").stderr.count("is missing"), 2)

    def test_more_shards_than_steps(self):
        words = (*GEMM, "--M", "1")
        self.assertIn("has no rows", self.text(*words, "--shard", "1/2"))
        merged = self.report("report", *self.shards(words, 2))
        self.assertEqual((len(merged["results"]), merged["complete"]), (2, True))

    def test_auto_reads_the_job_array(self):
        for array, expected in [
            ((2, 0, 3, 4), (2, 4)),
            ((1, 1, 3, 3), (0, 3)),
            ((20, 0, 20, 3, 10), (2, 3)),
        ]:
            sweep = self.report(*PREDICTION, "--shard", "auto", env=slurm(*array))["sweep"]
            self.assertEqual((sweep["shard"], sweep["shards"]), expected)
        auto = (*PREDICTION, "--shard", "auto")
        self.assert_refused(auto, "gaps", env=slurm(3, 1, 7, 3))
        self.assert_refused(auto, "SLURM_ARRAY_TASK_ID", env=slurm(None, None, None, None))

    def test_mistakes(self):
        for shard in ("4/4", "1", "0/0", "-1/2", "a/b", "1/2/3", "0/99999999999"):
            self.assert_refused((*GEMM, "--shard", shard), "--shard")
        self.shards(PREDICTION, 2, 0)
        self.assert_refused((*PREDICTION, "--shard", "1/2", "--output", "0.json"), "shard 0/2")
        self.assertEqual(self.saved("0.json")["sweep"]["shard"], 0)


class Resume(SweepTest):
    def test_only_missing_rows_are_measured(self):
        for words in SWEEPS:
            with self.subTest(words):
                (self.folder / "out.json").unlink(missing_ok=True)
                words = (*words, "--resume", "--output", "out.json")
                first = self.report(*words)
                self.write("out.json", {**first, "results": first["results"][:-1]})
                rows = self.rows(*words)
                self.assertEqual(pick(rows, "workload"), pick(first["results"], "workload"))
                self.assertEqual(rows[:2], first["results"][:2])
                self.assertEqual(self.rows(*words), rows)

    def test_embeddings_continue_another_commands_csv(self):
        words = (*TBE, "--resume", "--output", "out.csv")
        first = self.rows(*words, "--emb-pooling-mode", "mean")
        rows = self.rows(*words)
        self.assertEqual([row["pooling"] for row in rows], ["sum"] * 4 + ["mean"] * 4)
        self.assertEqual(pick(rows[4:], "workload", "time_s"), pick(first, "workload", "time_s"))
        self.assertIn("0 rows would take", self.text(*words, "--dry-run"))

    def test_a_sweep_can_grow_in_any_form(self):
        for name in ("out.json", "out.csv", "out.html"):
            first = self.rows(*GEMM, "--M", "2,9", "--output", name)
            words = (*GEMM, "--M", "1,2", "--resume", "--output", name)
            self.assertIn("2 rows would take", self.text(*words, "--dry-run"))
            rows = self.rows(*words)
            self.assertEqual([row["M"] for row in rows], [1, 1, 2, 2, 9, 9])
            self.assertEqual(rows[2:], first)

    def test_a_killed_sweep_keeps_its_finished_steps(self):
        words = (*GEMM, "--M", ",".join(map(str, range(1, 1000))), "--output", "out.json")
        process = self.start(*words)
        while not (self.folder / "out.json").exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
        process.communicate()
        killed = self.saved("out.json")
        done = killed["sweep"]["steps_done"]
        self.assertEqual((killed["complete"], len(killed["results"])), (False, 2 * done))
        sizes = ",".join(map(str, range(1, done + 2)))
        resumed = self.report(*GEMM, "--M", sizes, "--resume", "--output", "out.json")
        self.assertEqual((resumed["complete"], resumed["results"][:-2]), (True, killed["results"]))

    def test_what_cannot_be_continued_is_left_alone(self):
        self.assert_refused((*GEMM, "--resume"), "--resume needs --output")
        self.bitroof(*PREDICTION, "--output", "other.json")
        self.write("cut.json", '{"schema": 1, "results": [')
        for words, name, fragment in [
            ((*GEMM, "--M", "1"), "other.json", "another kind"),
            ((*MEASURED, *QUICK), "other.json", "another kind"),
            (PREDICTION, "cut.json", "cut short"),
            (PREDICTION, self.write("mine.csv", "workload,M\n,1\n"), "not a bitroof result"),
        ]:
            before = (self.folder / name).read_bytes()
            self.assert_refused((*words, "--resume", "--output", name), name, fragment)
            self.assertEqual((self.folder / name).read_bytes(), before)


class OtherInputs(SweepTest):
    def assert_not_resumed(self, first, second, change=lambda: None):
        for name in ("out.json", "out.csv"):
            with self.subTest(second=second, name=name):
                (self.folder / name).unlink(missing_ok=True)
                for _ in range(2):
                    self.bitroof(*first, "--resume", "--output", name)
        change()
        for name in ("out.json", "out.csv"):
            with self.subTest(second=second, name=name):
                before = (self.folder / name).read_bytes()
                self.assert_refused((*second, "--resume", "--output", name), name, "its rows")
                self.assertEqual((self.folder / name).read_bytes(), before)

    def write_weights(self, name, last, tensor="w"):
        self.write(name, pack({tensor: floats([4, 32], [*range(127), last])}))
        os.utime(self.folder / name, (0, 0))

    def test_tensors(self):
        words = ("bench", "quantize", "--format", "fused8", *QUICK)
        self.write_weights("a", 1)
        self.write_weights("b", 2)
        self.write_weights("c", 1, tensor="v")
        first = (*words, "--input", "a")
        for second in (("--input", "b"), ("--input", "c"), ("--rows", "4", "--cols", "32")):
            self.assert_not_resumed(first, (*words, *second))
        self.write_weights("copy", 1)
        rows = self.rows(*words, "--input", "copy", "--resume", "--output", "out.json")
        self.assertEqual(rows, self.saved("out.json")["results"])
        self.assert_not_resumed(first, first, lambda: self.write_weights("a", 3))

    def test_seed_and_machine(self):
        words = (*GEMM, "--M", "1")
        self.assert_not_resumed(words, (*words, "--seed", "1"))
        saved = self.saved("out.json")
        self.write("out.json", {**saved, "machine": {**saved["machine"], "cpu": "Another"}})
        self.assert_refused((*words, "--resume", "--output", "out.json"), "another machine")

    def test_models(self):
        self.assert_not_resumed(PREDICTION, ("roofline", "--model", "qwen3-32b", *PRESET))
        self.assert_not_resumed(PREDICTION, (*PREDICTION, "--fuse-layers"))
        deeper = {**TINY_LLAMA, "intermediate_size": 144, "num_hidden_layers": 5}
        words = (*MEASURED, *QUICK)
        self.assert_not_resumed(words, words, lambda: self.write("tiny.json", deeper))

    def test_traces(self):
        generate = ("trace", "generate", *TBE[2:8], "--output", "t.pt")
        self.bitroof(*generate)
        words = ("bench", "tbe", "--trace", "t.pt", *QUICK)
        self.assert_not_resumed(words, words, lambda: self.bitroof(*generate, "--seed", "1"))

    def test_a_list_of_shapes_may_grow(self):
        words = ("bench", "gemm", "--kernels", "bf16", "--shapes", "s.csv", *QUICK)
        self.write("s.csv", "M,K,N\n1,32,32\n")
        first = self.rows(*words, "--output", "out.json")
        self.write("s.csv", "M,K,N\n1,32,32\n2,32,32\n")
        self.assertEqual(self.rows(*words, "--resume", "--output", "out.json")[:-1], first)


class RunningAgain(SweepTest):
    LONG = (*GEMM, "--M", ",".join(map(str, range(1, 1000))))

    def interrupt(self, name, how):
        process = self.start(*self.LONG, "--export-csv", "--output", name)
        while not (self.folder / f"{name}.partial").exists() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(how)
        process.communicate()
        return self.saved(f"{name}.partial")["results"]

    def test_an_interrupted_run_loses_no_rows_of_either(self):
        for name, how in [("out.json", signal.SIGINT), ("out.csv", signal.SIGKILL)]:
            with self.subTest(name):
                old = self.rows(*GEMM, "--M", "1,2000", "--export-csv", "--output", name)
                files = [self.folder / name, self.folder / "quantize_ops_benchmark.csv"]
                before = [file.read_bytes() for file in files]
                new = self.interrupt(name, how)
                self.assertEqual([file.read_bytes() for file in files], before)
                self.assertIn("holds an earlier run", self.report("report", name)["caveats"][0])
                sizes = ",".join(map(str, range(1, len(new) // 2 + 2)))
                rows = self.rows(*GEMM, "--M", sizes, "--resume", "--output", name)
                self.assertEqual((rows[:-4], rows[-2:]), (new, old[2:]))
                self.assertEqual(self.rows("report", name), rows)
                self.assertNotIn(f"{name}.partial", self.files())

    def test_a_finished_run_replaces_both(self):
        self.bitroof(*PREDICTION, "--output", "out.json")
        self.interrupt("out.json", signal.SIGTERM)
        rows = self.rows(*GEMM, "--M", "7", "--output", "out.json")
        self.assertEqual(self.saved("out.json")["results"], rows)
        self.assertNotIn("out.json.partial", self.files())
