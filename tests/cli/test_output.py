"""JSON, CSV and text, and where they are written."""

import csv
import os
import pty
import resource
import shlex
import signal

from command import PRESET, QUICK, SMALL, TINY_LLAMA, CommandTest, environment, parse_json

MODEL = ("roofline", "--model", "deepseek-v3", *PRESET)
GEMM = ("bench", "gemm", *SMALL, "--kernels", "bf16", *QUICK)
TABLES = ("--tbe-num-tables", "1", "--tbe-num-embeddings", "99", "--tbe-batch-size", "4")
TBE = ("bench", "tbe", *TABLES, *QUICK)
OLD = '{"schema": 1, "results": []}'


class OutputTest(CommandTest):
    def read_csv(self, name):
        with open(self.folder / name, newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))


class Files(OutputTest):
    def test_json(self):
        report = self.report(*MODEL, "--output", "out.json")
        self.assert_has_keys(report, "schema command machine results summary")
        self.assertEqual((report["schema"], report["complete"]), (1, True))
        self.assertEqual(report["command"][1:4], list(MODEL[:3]))
        self.assertEqual(parse_json((self.folder / "out.json").read_text()), report)

    def test_csv_has_the_rows_of_json(self):
        rows = self.rows(*MODEL, "--output", "out.csv")
        saved = self.read_csv("out.csv")
        self.assertEqual([list(row) for row in saved], [list(row) for row in rows])
        for row, cells in zip(rows, saved):
            for key, value in row.items():
                if isinstance(value, bool):
                    self.assertEqual(cells[key], str(value).lower())
                elif isinstance(value, (int, float)):
                    self.assertEqual(float(cells[key]), value)
                else:
                    self.assertEqual(cells[key], value or "")

    def test_unwritable_is_found_before_the_run(self):
        (self.folder / "folder.json").mkdir()
        env = environment(XDG_CACHE_HOME=self.folder)
        for command in (("bench", "gemm", *SMALL), ("calibrate",)):
            for path in ("absent/out.json", "folder.json", "out.txt"):
                with self.subTest(command=command, path=path):
                    self.assert_refused((*command, "--output", path), "--output", path, env=env)
        self.assertEqual(self.files(), ["folder.json"])

    def test_failed_write_leaves_the_old_file(self):
        def limit_file_size():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

        path = self.write("out.json", OLD)
        result = self.bitroof(*MODEL, "--output", path, status=3, preexec_fn=limit_file_size)
        self.assertIn("out.json", result.stderr)
        self.assertEqual(result.stdout, self.text(*MODEL))
        self.assertEqual(((self.folder / path).read_text(), self.files()), (OLD, [path]))

    def test_failed_run_leaves_the_old_file(self):
        path = self.write("out.json", OLD)
        self.assert_refused(("roofline", "--model", "absent.json", "--output", path), "absent.json")
        self.assertEqual(((self.folder / path).read_text(), self.files()), (OLD, [path]))

    def test_link_and_mode_survive(self):
        target = self.folder / self.write("target.json", OLD)
        target.chmod(0o640)
        (self.folder / "link.json").symlink_to(target)
        self.bitroof(*MODEL, "--output", "link.json")
        self.assertEqual(parse_json(target.read_text())["schema"], 1)
        self.assertEqual(target.stat().st_mode & 0o777, 0o640)

    def test_link_to_nothing_is_refused(self):
        (self.folder / "link.json").symlink_to("absent.json")
        self.assert_refused((*MODEL, "--output", "link.json"), "link to absent.json")
        self.assertTrue((self.folder / "link.json").is_symlink())


class Protection(OutputTest):
    def contents(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def assert_harmless(self, words, *fragments, **options):
        before = self.contents()
        with self.subTest(words):
            self.assert_refused(words, *fragments, **options)
            self.assertEqual(self.contents(), before)

    def test_a_models_files_are_never_replaced(self):
        snapshot = "hub/models--a--b/snapshots/abc"
        self.write("hub/models--a--b/refs/main", "abc")
        env = environment(HF_HUB_CACHE=self.folder / "hub")
        for model, folder in (("m", "m"), ("a/b", snapshot)):
            for name, content in (("config", TINY_LLAMA), ("tokenizer", {})):
                path = self.write(f"{folder}/{name}.json", content)
                words = ("roofline", "--model", model, *PRESET, "--output", path)
                self.assert_harmless(words, path, "not a bitroof result", env=env)

    def test_no_output_replaces_a_file_of_another_kind(self):
        self.bitroof("trace", "generate", *TABLES, "--output", "t.pt")
        for name, words in [
            ("a.csv", (*MODEL, "--output", "a.csv")),
            ("a.html", (*MODEL, "--output", "a.html")),
            ("a.txt", (*MODEL, "--outfile", "a.txt")),
            ("quantize_ops_benchmark.csv", (*GEMM, "--export-csv")),
            ("quantize_ops_benchmark.html", (*GEMM, "--plot")),
            ("a.json", ("calibrate", "--threads", "1", "--output", "a.json")),
            ("a.yaml", ("trace", "fit", "t.pt", "--output", "a.yaml")),
            ("a.pt", ("trace", "generate", *TABLES, "--output", "a.pt")),
            ("a.pt.gz", ("trace", "generate", *TABLES, "--output", "a.pt.gz")),
            ("b.json", (*TBE, "--dump-config", "b.json")),
            ("c.json", (*TBE, "--bench-export-trace", "--bench-trace-url", "c.json")),
        ]:
            self.write(name, "workload,M,K,N\nmine,1,2,3\n")
            self.assert_harmless(words, name, "exists and is not")
            self.write(name, "")  # as mktemp leaves it
            for _ in range(2):
                self.bitroof(*words)
        self.assert_harmless((*MODEL, "--output", "a.json"), "not a bitroof result")

    def test_an_input_of_the_outputs_own_kind_is_kept_however_it_is_spelled(self):
        self.bitroof("roofline", *SMALL, *PRESET, "--output", "rows.csv")
        (self.folder / "soft.csv").symlink_to("rows.csv")
        os.link(self.folder / "rows.csv", self.folder / "hard.csv")
        for path in ("./rows.csv", "soft.csv", "hard.csv", f"../{self.folder.name}/rows.csv"):
            for words in [
                ("roofline", "--shapes", "rows.csv", *PRESET),
                ("bench", "gemm", "--shapes", "rows.csv", "--resume"),
                ("report", "."),
                ("compare", "rows.csv", "rows.csv"),
            ]:
                self.assert_harmless((*words, "--output", path), "is an input", "--output")
        self.bitroof(*TBE, "--dump-config", "w.json")
        self.assert_harmless((*TBE, "--tbe-config", "w.json", "--dump-config", "./w.json"), "input")
        self.assert_harmless(
            ("bench", "tbe", "--tbe-config", "w.json", "--output", "w.json", "--resume"), "input"
        )

    def test_two_outputs_cannot_share_a_path(self):
        chrome = ("--bench-export-trace", "--bench-trace-url")
        for words in [
            (*GEMM, "--export-csv", "--output", "quantize_ops_benchmark.csv"),
            (*TBE, "--output", "a.json", "--dump-config", "./a.json"),
            (*TBE, "--output", "forward.json", *chrome, "forward.json"),
        ]:
            self.assert_harmless(words, "writes", "too")


class Streams(OutputTest):
    def test_closed_pipe_is_quiet_and_keeps_the_file(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for restore_signals in (True, False):  # Python ignores SIGPIPE, and can pass that on
            path = f"{restore_signals}.csv"
            options = {"stdout": writer, "restore_signals": restore_signals}
            result = self.bitroof(*MODEL, "--output", path, status=-signal.SIGPIPE, **options)
            self.assertEqual(result.stderr, "")
            self.assertEqual(len(self.read_csv(path)), 64)

    def test_full_stdout_is_a_failure(self):
        with open("/dev/full", "w") as full:
            self.assertIn("standard output", self.bitroof(*MODEL, stdout=full, status=3).stderr)

    def on_terminal(self, **variables):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        self.bitroof("roofline", *SMALL, *PRESET, stdout=terminal, env=environment(**variables))
        shown = b""
        while b"As predicted" not in shown:
            shown += os.read(screen, 4096)
        return shown

    def test_colour_only_on_a_terminal(self):
        self.assertIn(b"\033[1m", self.on_terminal())
        self.assertNotIn(b"\033", self.on_terminal(NO_COLOR="1"))
        self.assertNotIn("\033", self.text(*MODEL))


class Text(OutputTest):
    def predict_named(self, *names):
        lines = "".join('"{}",1,2,3\n'.format(name.replace('"', '""')) for name in names)
        return ("roofline", "--shapes", self.write("names.csv", "name,M,K,N\n" + lines), *PRESET)

    def test_tables_fit(self):
        for words in [
            MODEL,
            (*MODEL, "--M", "1,2,3,4,5,6,7,8,9,1g", "--recipe", "tensorwise,rowwise"),
            ("roofline", "--shapes", "dsv3-671b", *PRESET),
            ("roofline", "--M", "1024g", "--K", "1024g", "--N", "1024g", *PRESET),
            ("roofline", "--shapes", self.write("x" * 150 + ".csv", "M,K,N\n1,2,3\n"), *PRESET),
            self.predict_named("layer." * 20),
        ]:
            with self.subTest(words):
                self.assert_fits(self.text(*words))

    def test_escape_sequences_never_reach_the_terminal(self):
        name = "a\033[2J\x9b\u202e\nb"
        words = self.predict_named(name)
        self.assertIn(r"a\x1b[2J\x9b\u202e\x0ab", self.text(*words, "--output", "out.csv"))
        self.assertNotIn("\033", self.read_csv("out.csv")[0]["name"])
        self.assertEqual(self.rows(*words)[0]["name"], name)
        self.assertNotIn("\033", self.bitroof("roofline", "--model", name, status=2).stderr)

    def test_csv_cells_are_not_formulas(self):
        names = ("=1+1", "+a", "-a", "@a", 'größe, "b"')
        rows = self.rows(*self.predict_named(*names), "--output", "out.csv")
        self.assertEqual(tuple(row["name"] for row in rows), names)
        self.assertEqual(
            [row["name"] for row in self.read_csv("out.csv")],
            ["'=1+1", "'+a", "'-a", "'@a", 'größe, "b"'],
        )


class Help(OutputTest):
    COMMANDS = ("roofline", "bench gemm", "calibrate", "devices", "report", "compare")

    def test_overview(self):
        overview = self.text("--help")
        self.assert_fits(overview)
        for command in self.COMMANDS:
            self.assertIn(f"\n  {command} ", overview)
        for words in ((), ("help",), ("-h",), ("bench", "--help")):
            self.assertEqual(self.text(*words), overview)
        self.assertRegex(self.text("--version"), r"^bitroof \d+\.\d+\.\d+\n$")

    def test_examples_run(self):
        for command in self.COMMANDS:
            text = self.text(*command.split(), "--help")
            self.assert_fits(text)
            for example in text.split("Examples:\n")[1].splitlines():
                words = shlex.split(example)[1:]
                if "--from" in words:  # needs the user's own timings
                    continue
                measures = bool({"bench", "--measure", "--fit"} & set(words))
                with self.subTest(example):
                    self.assert_fits_or_is_json(words + ["--dry-run"] * measures)

    def assert_fits_or_is_json(self, words):
        text = self.text(*words)
        if "--json" in words:
            self.assertEqual(parse_json(text)["schema"], 1)
        else:
            self.assert_fits(text)
