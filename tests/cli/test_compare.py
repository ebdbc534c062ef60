"""`bitroof compare`. test_ratio.c has its statistics."""

import json

from command import PRESET, QUICK, SMALL, CommandTest, pick, unwrapped
from results import HOSTILE_NAMES, result_file, timing


class Compare(CommandTest):
    def runs(self, folder, scatter=0.01, **times_s):
        for run in range(5):
            factor = 1 + scatter * (run - 2)
            rows = [timing(kernel, factor * time_s) for kernel, time_s in times_s.items()]
            self.write(f"{folder}/{run}.json", result_file(rows))
        return folder

    def test_every_outcome(self):
        old = self.runs("old", same=1, slow=1, fast=1, gone=1)
        new = self.runs("new", same=1.02, slow=1.3, fast=0.5, added=1)
        report = self.report("compare", old, new, status=1)
        self.assertEqual(
            [(row["workload"].split()[1], row["change"]) for row in report["results"]],
            [
                *(("same", "same"), ("slow", "slower"), ("fast", "faster")),
                *(("gone", "only_old"), ("added", "only_new")),
            ],
        )
        slow = report["results"][1]
        self.assert_close(slow["ratio"], 1.3)
        self.assertTrue(1.25 < slow["ratio_lo"] < 1.3 < slow["ratio_hi"] < 1.35)
        self.assertEqual((slow["old_runs"], slow["new_runs"], report["complete"]), (5, 5, True))
        text = self.text("compare", old, new, status=1)
        self.assert_fits(text)
        self.assertRegex(
            text, r"(?s)Slower:.*slow .*1\.30x.*Only in OLD:.*gone.*Only in NEW:.*added"
        )
        self.assertIn("Regression: 1 of 3 rows is over 10% slower", text)

    def test_what_is_missing_from_new_is_no_pass(self):
        whole = result_file([timing("a", 1), timing("b", 1)])
        self.write("old.json", whole)
        self.write("gone.json", result_file([timing("a", 1)]))
        self.write("untimed.json", result_file([timing("a", 1), timing("b", 0)]))
        self.write("stopped.json", {**whole, "complete": False})
        self.bitroof("report", "stopped.json", "--output", "stopped.csv")
        self.write("stale.json", whole)
        self.write("stale.json.partial", {**whole, "complete": False})
        for new in ("gone.json", "untimed.json", "stopped.json", "stopped.csv", "stale.json"):
            for flags, status in [((), 1), (("--allow-missing",), 0)]:
                with self.subTest(new=new, flags=flags):
                    words = ("compare", "old.json", new, *flags)
                    text = self.text(*words, status=status)
                    self.assertIn("Incomplete: NEW", text)
                    self.assertNotIn("no regression", text.lower())
                    report = self.report(*words, status=status)
                    self.assertEqual(report["summary"][0]["passed"], status == 0)
        self.assertIn("No regression", self.text("compare", "gone.json", "old.json"))
        self.write("slow.json", result_file([timing("a", 2)]))
        self.bitroof("compare", "old.json", "slow.json", "--allow-missing", status=1)

    def test_strict_fails_what_is_unclear(self):
        old, new = self.runs("old", 0.2, a=1), self.runs("new", 0.2, a=1.3)
        self.assertIn("Unclear: in 1 of 1", self.text("compare", old, new, "--strict", status=1))
        quiet = self.runs("quiet", a=1)
        self.assertIn("No regression", self.text("compare", quiet, quiet, "--strict"))

    def test_threshold(self):
        words = ("compare", self.runs("old", a=1), self.runs("new", a=1.2), "--threshold")
        for threshold, status in [("5%", 1), ("15", 1), ("0", 1), ("25%", 0), ("2.5e1", 0)]:
            self.bitroof(*words, threshold, status=status)
        for threshold in ("0.1", "-5%", "ten", "nan", "5%%"):
            self.assert_refused((*words, threshold), "--threshold")

    def test_scatter_between_runs_outweighs_a_run_s_own_interval(self):
        old, new = self.runs("old", 0.2, a=1), self.runs("new", 0.2, a=1.3)
        self.assertIn("the noise is too large to tell", self.text("compare", old, new))

    def test_single_runs_say_what_they_assume(self):
        old, new = self.runs("old", a=1), self.runs("new", a=1.3)
        self.assertNotIn("assumed", self.text("compare", old, new, status=1))
        text = self.text("compare", "old/0.json", "new/0.json", status=1)
        self.assertIn("partly assumed", text)
        self.assertIn("No regression:", self.text("compare", "old/0.json", "old/0.json"))

    def test_another_isa_version_or_machine_is_pointed_out(self):
        self.write("old.json", result_file([timing("a", 1)]))
        rows = [timing("a", 1, isa="avx512")]
        self.write("new.json", result_file(rows, version="0.2.0", cpu="B CPU"))
        text = unwrapped(self.text("compare", "old.json", "new.json", "--output", "out.csv"))
        for fragment in ("was avx2, and is avx512", "0.2.0 in NEW", "A CPU in OLD, and B CPU"):
            self.assertIn(fragment, text)
            self.assertIn(fragment, (self.folder / "out.csv").read_text())

    def test_like_isas_pair_up(self):
        self.write("old.json", result_file([timing("a", 9, isa="scalar"), timing("a", 1)]))
        self.write("new.json", result_file([timing("a", 1)]))
        self.assertEqual(
            pick(self.rows("compare", "old.json", "new.json", status=1), "isa", "change"),
            [("avx2", "same"), ("scalar", "only_old")],
        )

    def test_real_files_in_every_form(self):
        for words in [
            ("bench", "gemm", *SMALL, "--kernels", "bf16,int8", *QUICK),
            ("roofline", *SMALL, "--recipe", "int8,rowwise", "--measure", *QUICK),
            ("roofline", "--M", "1,2", "--K", "64", "--N", "64", *PRESET),
        ]:
            self.bitroof(*words, "--output", "a.json")
            for other in ("a.csv", "a.html"):
                self.bitroof("report", "a.json", "--output", other)
                rows = self.rows("compare", "a.json", other)
                self.assertEqual(pick(rows, "ratio", "modelled"), [(1, "--device" in words)] * 2)

    def test_nothing_in_common_is_no_pass(self):
        old, new = self.runs("old", a=1), self.runs("new", b=1)
        self.assert_refused(("compare", old, new, "--output", "a.csv"), "no row in common", " b ")
        self.write("empty.json", result_file([timing("a", 0)]))
        self.assert_refused(("compare", old, "empty.json"), "empty.json: no row")
        self.assert_refused(("compare", old), "OLD and NEW")
        self.assert_refused(("compare", old, new, "--output", "new/1.json"), "--output")
        self.write("new/9.json", json.dumps(result_file([timing("a", 1)]))[:-20])
        self.assert_refused(("compare", old, new), "9.json", "cut short")
        self.assertEqual(self.files(), ["empty.json", "new", "old"])

    def test_markdown_keeps_names_as_text(self):
        old = self.runs("old", **dict.fromkeys(HOSTILE_NAMES, 1))
        new = self.runs("new", **dict.fromkeys(HOSTILE_NAMES, 2))
        text = self.text("compare", old, new, "--markdown", status=1)
        self.assertTrue(text.startswith("**Regression: 4 of 4 rows"))
        lines = [line for line in text.splitlines() if "2.00x" in line and line[0] == "|"]
        self.assertEqual(len(lines), 4)
        for line in lines:
            self.assertNotRegex(line, r"(?<!\\)[<>`\[]|[\x1b\u202e]|@f")
            self.assertEqual(line.replace("\\|", "").count("|"), 7)
        self.assertNotIn("\033", self.text("compare", old, new, status=1))

    def test_markdown_fits_in_a_comment(self):
        self.write("a.json", result_file([timing(f"kernel{i}", 1) for i in range(5000)]))
        self.assertLess(len(self.text("compare", "a.json", "a.json", "--markdown")), 65536)
