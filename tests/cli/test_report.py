"""`bitroof report`, and the files that it reads. tests/browser looks at the pages."""

import json

from command import PRESET, QUICK, REPOSITORY, SMALL, CommandTest, pick
from results import HOSTILE_NAMES, result_file, timing
from tensors import floats, normal, pack

MODEL = ("roofline", "--model", "qwen3-0.6b", "--recipe", "rowwise,int8", *PRESET)
GEMM = ("bench", "gemm", *SMALL, "--kernels", "bf16,int8", *QUICK)
TENSORS = REPOSITORY / "tests" / "data" / "nvfp4.safetensors"


class Report(CommandTest):
    def read(self, name):
        return (self.folder / name).read_text()

    def test_saved_devices_may_have_other_presets(self):
        saved = self.report("devices")
        del saved["results"][-1]
        local, presets = self.text("report", self.write("few.json", saved)).split("Presets for")
        self.assertIn("\ncpu ", local)
        self.assertNotIn("\ncpu ", presets)

    def test_a_long_title_stays_whole(self):
        saved = {**result_file([timing("a", 1)]), "title": "é" * 400}
        self.assertEqual(self.report("report", self.write("a.json", saved))["title"], "é" * 400)

    def test_a_page_prints_as_its_command_did(self):
        for words in [
            MODEL,
            (*GEMM, "--cache", "hot,rotate"),
            ("bench", "dequantize", "--rows", "4", "--cols", "64", *QUICK),
            ("quantize", TENSORS, "out.safetensors", "--format", "fused8"),
            ("devices",),
        ]:
            with self.subTest(words):
                text = self.text(*words, "--output", "out.html")
                self.assertEqual(self.text("report", "out.html"), text)

    def test_forms_convert_without_loss(self):
        report = self.report(*MODEL, "--output", "a.json")
        self.bitroof(*MODEL, "--output", "direct.csv")
        self.bitroof("report", "a.json", "--output", "b.html")
        again = self.report("report", "b.html", "--output", "c.csv")
        for key in ("results", "summary", "ceilings", "machine", "title"):
            self.assertEqual(again[key], report[key])
        self.assertEqual(self.read("c.csv"), self.read("direct.csv"))
        self.assertEqual(self.rows("report", "c.csv"), report["results"])

    def test_different_results_stay_apart(self):
        self.write("all/.hidden.json", "not read")
        texts = [self.text(*words, "--output", f"all/{words[0]}.json") for words in (GEMM, MODEL)]
        merged = self.text("report", "all", "all/bench.json", "--output", "merged.json")
        for text in texts:
            self.assertEqual(merged.count(text.split("\n\n")[1]), 1)
        self.assertEqual(self.text("report", "merged.json"), merged)

    def test_own_kernels(self):
        rows = [timing(name, 1e-6, **{'odd "key"': 1}) for name in HOSTILE_NAMES]
        self.write("own.json", result_file(rows))
        text = self.text("report", "own.json", "--output", "own.html")
        self.assertEqual(text.count("1.00 us"), 2 * len(rows))
        self.assertNotIn("\033", text)
        self.assertEqual(self.read("own.html").count("</script>"), 3)
        again = self.rows("report", "own.html", "--output", "own.csv")
        self.assertEqual(tuple(row["kernel"] for row in again), HOSTILE_NAMES)
        self.assertIn(",'=cmd", self.read("own.csv"))
        self.assertEqual(self.rows("report", "own.csv")[2]["kernel"], HOSTILE_NAMES[2])

    def test_the_harnesss_rows_show_their_kernels(self):
        settings = "arrays=" + ",".join(["float32[512x512]"] * 3)
        rows = [
            timing(name, 1e-6, benchmark="custom", settings=settings, workload=f"{name} {settings}")
            for name in ("by_rows", "by_tiles")
        ]
        text = self.text("report", self.write("own.json", result_file(rows)))
        self.assertRegex(text, "(?m)^by_rows .*\n^by_tiles ")
        self.assertEqual(text.count(settings), 1)
        self.assert_fits(text)

    def test_files_as_people_save_them(self):
        text = json.dumps(result_file([timing("größe", 1e-6)]), indent=2, ensure_ascii=False)
        expected = self.rows("report", self.write("plain.json", text))
        for saved in (text.encode("utf-16"), text.replace("\n", "\r\n").encode("utf-8-sig")):
            self.assertEqual(self.rows("report", self.write("saved.json", saved)), expected)
        self.write("excel.csv", "workload;time_s;verified\r\na;1,5E-06;TRUE\r\n")
        self.assertEqual(
            pick(self.rows("report", "excel.csv"), "time_s", "verified"), [(1.5e-6, True)]
        )

    def test_a_spreadsheet_may_change_the_headings(self):
        linear = ("bench", "linear", "--M", "16", "--K", "32", "--N", "32", *QUICK)
        for words in (MODEL, linear, ("devices",)):
            rows = self.rows(*words, "--output", "own.csv")
            header, body = self.read("own.csv").split("\n", 1)
            for change in (str.upper, str.lower, lambda text: text.replace("_", " ").title()):
                self.write("saved.csv", f"{change(header)}\n{body}")
                saved = self.rows("report", "saved.csv")
                self.assertEqual([list(row) for row in saved], [list(row) for row in rows])
                self.assertEqual(saved, self.rows("report", "own.csv"))

    def test_numbers_as_spreadsheets_group_them(self):
        for size, rate in [
            ("1,024", "1,234,567.5"),
            ("1.024", "1.234.567,5"),
            ("1 024", "1 234 567,5"),
        ]:
            self.write("a.csv", f"workload;N;bytes_per_s;speedup\na;{size};{rate};1,024\n")
            rows = pick(self.rows("report", "a.csv"), "N", "bytes_per_s", "speedup")
            self.assertEqual(rows, [(1024, 1234567.5, 1.024)])
        for cells, fragment in [("4.000;1", "column N"), ("4;#DIV/0!", "column b_fp8_e2e_s")]:
            self.write("a.csv", f"workload;N;b_fp8_e2e_s\na;{cells}\n")
            self.assert_refused(("report", "a.csv"), "line 2", fragment)

    def test_pythons_nan_is_unknown(self):
        self.write("a.json", result_file([timing("a", 1, x=float("nan"), y=-float("inf"))]))
        self.assertEqual(pick(self.rows("report", "a.json"), "x", "y"), [(None, None)])

    def test_every_csv_reads_back(self):
        for words in [
            ("quantize", TENSORS, "out.safetensors", "--format", "fused8"),
            ("devices",),
            ("bench", "dequantize", "--rows", "4", "--cols", "64", *QUICK),
        ]:
            own = self.rows(*words, "--output", f"{words[0]}.csv")
            rows = self.rows("report", f"{words[0]}.csv")
            self.assertEqual(pick(rows, "name"), pick(own, "name"))
        self.bitroof(*GEMM, "--output", "gemm.json")
        self.bitroof("report", "gemm.json", "bench.csv", "--output", "both.csv")
        self.assertRegex(self.text("report", "both.csv"), "(?s)int8.*fused8")

    def test_a_result_may_be_larger_than_other_text(self):
        row = json.dumps(timing("a", 1)) + " " * (1 << 20)
        self.write("large.json", '{"schema": 1, "results": [' + ",".join([row] * 65) + "]}")
        self.assertEqual(len(self.rows("report", "large.json")), 65)

    def test_a_fault_among_the_rows_is_named_by_its_line(self):
        self.write("bad.json", '{"schema": 1, "results": [\n{"a": 1},\n{"a": 2}\n{"a": 3}]}')
        self.assert_refused(("report", "bad.json"), "line 4")

    def test_caveats_reach_every_form(self):
        stacked = floats([2, 2, 2], range(8))
        self.write("in.safetensors", pack({"w": normal(4, 48), "experts": stacked}))
        for words, caveat in [
            (("bench", "gemm", "--M", "1", "--K", "48", "--N", "8"), "so it is skipped"),
            (("bench", "quantize", "--input", "in.safetensors"), "1 of the 2 weights are left out"),
            (("bench", "quantize", "--input", "in.safetensors"), "mxfp4 skips 1 of the 1"),
        ]:
            for name in ("out.json", "out.csv", "out.html"):
                with self.subTest(words=words, name=name):
                    caveats = self.report(*words, *QUICK, "--output", name)["caveats"]
                    self.assertIn(caveat, " ".join(caveats))
                    self.assertIn(caveat, self.read(name))
                    self.assertEqual(self.report("report", name)["caveats"], caveats)
        self.assertIn(f"in NEW, {caveats[0]}", self.report("compare", name, name)["caveats"])
        self.assertIn(f"in NEW, {caveats[0]}", self.text("compare", name, name, "--markdown"))

    def test_a_spreadsheets_sums_are_no_results(self):
        self.write(
            "sums.csv", "workload,time_s,samples,notes\na,1,5,\nb,2,5,\nAverage,1.5\nTotal,3"
        )
        self.assertEqual(pick(self.rows("report", "sums.csv"), "workload"), [("a",), ("b",)])

    def test_bad_files_are_refused_by_name(self):
        for form in ("json", "html", "csv"):
            self.bitroof(*MODEL, "--output", f"whole.{form}")
        good = result_file([timing("a", 1)])
        for content, fragment in [
            (self.read("whole.json")[:5000], "cut short"),
            (self.read("whole.html")[:20000], "cut short"),
            (self.read("whole.csv").rsplit(",", 20)[0], "cut short"),
            ({**good, "schema": 2}, "schema 2"),
            ({**good, "results": [1]}, "no row"),
            ({**good, "results": [{f"key{i}": 1 for i in range(300)}]}, "keys"),
            ({"hidden_size": 64}, "not a bitroof result file"),
            ({"schema": 1, "roofs": []}, "--device"),
            ("workload,time_s\na,1\nb,#REF!\n", "line 3, column time_s"),
            ("M,K,N\n1,2,3\n", "not a bitroof result file"),
            ("<!DOCTYPE html><p>Sign in", "web page"),
            ("", "empty"),
        ]:
            with self.subTest(fragment):
                words = ("report", "whole.json", self.write("bad", content), "--output", "out.html")
                self.assert_refused(words, "bad: ", fragment)
        self.assertNotIn("out.html", self.files())
        self.assert_refused(("report", "absent.json"), "absent.json")
        self.assert_refused(("report",), "FILE")
        self.assert_refused(("report", "whole.json", "--output", "./whole.json"), "--output")

    def test_the_limit_on_keys(self):
        for name, count in ("a", 191), ("b", 150), ("c", 192):
            row = {"workload": name, **{f"{name}{i}": i for i in range(count - 1)}}
            self.write(f"{name}.json", {"schema": 1, "machine": {}, "results": [row]})
        self.assertEqual(len(self.rows("report", "a.json")[0]), 191)
        self.assertIn("a.json", self.text("report", "a.json"))
        self.assert_refused(("report", "c.json"), "c.json", "191 different keys")
        self.assert_refused(("report", "a.json", "b.json"), "191 different keys")

    def test_rows_that_lack_keys_do_no_harm(self):
        for key in ("change", "r_bf16_gemm_s", "bytes_before", "roof", "timings", "launch_s", "x"):
            for value in (1, "text"):
                saved = {**result_file([{key: value}, {}]), "summary": [{"converted": 99}]}
                self.bitroof("report", self.write("odd.json", saved))

    def test_calibrate_writes_a_page_and_no_device_file(self):
        self.bitroof("calibrate", "--threads", "1", "--output", "roofs.html")
        self.assertIn("Measured roofs", self.text("report", "roofs.html"))

    def test_plot(self):
        rows = self.rows(*GEMM, "--plot", "--export_csv", "--output-dir", "out")
        for form in ("html", "csv"):
            saved = self.rows("report", f"out/quantize_ops_benchmark.{form}")
            self.assertEqual(pick(saved, "time_s"), pick(rows, "time_s"))
