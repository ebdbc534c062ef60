"""Embedding workloads from files and flags, seen through --dump-config."""

import json

from command import REPOSITORY, CommandTest, parse_json

SAMPLES = REPOSITORY / "tests" / "data" / "tbe"
FIXED, PER_TABLE = SAMPLES / "fixed_2025.json", SAMPLES / "per_table.json"
VBE = SAMPLES / "vbe_varlen_2025.yaml"
DUMP = ("bench", "tbe", "--dump-config", "-")


def changed(sample, path, value):
    config = json.loads(sample.read_text())
    *parents, last = path.split(".")
    inner = config
    for key in parents:
        inner = inner[int(key) if key.isdigit() else key]
    inner[last] = value
    return config


class ConfigTest(CommandTest):
    def dump(self, *words):
        return parse_json(self.text(*DUMP, *words))

    def load(self, name, content):
        return self.dump("--tbe-config", self.write(name, content))

    def test_every_field_comes_back(self):
        expected = json.loads(PER_TABLE.read_text())
        self.assertEqual(self.dump("--tbe-config", PER_TABLE), expected)
        for name in ("again.json", "again.yaml"):
            self.text("bench", "tbe", "--tbe-config", PER_TABLE, "--dump-config", name, "--dry-run")
            self.assertEqual(self.dump("--tbe-config", name), expected)

    def test_dumps_suit_fbgemms_loader(self):
        config = self.load("unset.json", changed(FIXED, "indices_params.index_dtype", "None"))
        self.assertEqual(config["indices_params"]["index_dtype"], "torch.int64")
        self.assertIs(type(config["E"]), int)
        small = ("--tbe-num-embeddings", 9, "--tbe-indices-hitters", "1e-5", "--dry-run")
        self.text("bench", "tbe", *small, "--dump-config", "small.yml")
        self.assertIn("[1.0e-05]", (self.folder / "small.yml").read_text())  # PyYAML needs a point

    def test_flags_spell_a_file(self):
        flags = """--tbe-num-tables 6 --tbe-num-embeddings 1e4 --tbe_embedding_dim=32 --tbe-weighted
            --tbe-batch-size 64 --tbe-batch-vbe-sigma 16 --tbe-batch-vbe-dist normal
            --tbe-batch-vbe-ranks 2 --tbe-pooling-size 12 --tbe-pooling-vl-sigma 4
            --tbe-indices-hitters 0.10000000149011612,0.05000000074505806 --tbe-indices-zipf 1 1
            --tbe-indices-dtype 32 --tbe-offsets-dtype 32"""
        self.assertEqual(
            {**self.dump(*flags.split()), "use_cpu": True}, self.dump("--tbe-config", VBE)
        )

    def test_lists_set_their_means(self):
        config = self.dump(
            *("--tbe-num-embeddings-list", "40,40,3", "--tbe-embedding-dim-list", "8,8,16"),
            *("--tbe-batch-sizes-list", "4,5,1", "--pooling-list", "4.5,20,0.75"),
            *("--tbe-embedding-specs", "(40,8,host,cpu), (3, 16)", "--tbe-indices-hitters", ""),
            *("--tbe-feature-table-map", "0,0,1", "--tbe-max-indices", 82),
        )
        self.assertEqual([config[key] for key in "TED"], [3, 27, 10])
        self.assertEqual(config["embedding_specs"], [[40, 8], [3, 16]])
        self.assertEqual((config["batch_params"]["B"], config["pooling_params"]["L"]), (3, 8))

    def test_a_map_sets_the_features(self):
        words = ("--tbe-embedding-specs", "(40,8),(3,16)", "--tbe-feature-table-map", "0,0,1")
        self.assertEqual(self.dump(*words)["T"], 3)
        self.assert_refused((*DUMP, *words, "--tbe-num-tables", 4), "T is 4")

    def test_an_unchecked_max_indices_is_said(self):
        self.assertIn("has no effect", self.bitroof(*DUMP, "--tbe-max-indices", 5).stderr)

    def test_flags_override_a_file_and_its_lists(self):
        flags = "--tbe-num-embeddings 50 --tbe-batch-size 7 --tbe-indices-zipf 2,3"
        config = self.dump("--tbe-config", PER_TABLE, *flags.split(), "--tbe-mixed-dim", "False")
        self.assertEqual(config["embedding_specs"], [[50, 64], [50, 16], [50, 128]])
        self.assertEqual((config["Es"], config["batch_params"]["Bs"]), ([50] * 4, [7] * 4))
        self.assertEqual({params["zipf_s"] for params in config["indices_params_list"]}, {3})
        self.assertFalse(config["mixed_dim"])

    def test_files_as_people_save_them(self):
        for sample in (FIXED, VBE):
            text, clean = sample.read_text(), self.dump("--tbe-config", sample)
            forms = [
                text.encode("utf-8-sig"),
                text.replace("\n", "\r\n").encode("utf-16"),
                text.replace("true", "True").replace("null", "None"),
                text.replace("null", '"None"').replace("20000", "2e4").replace(" 10000", " 1e4"),
            ]
            if sample is VBE:
                forms.append("# mine\n---\n" + text.replace("\n", " # why\n") + "---\n")
                forms.append(text.replace(" 10000", " 10_000").replace("true", "yes"))
                forms.append(text.replace("  B: 64", "  <<: {B: 64, sigma_B: 1}"))
            for form in forms:
                with self.subTest(form=form):
                    self.assertEqual(self.load("saved" + sample.suffix, form), clean)

    def test_aliases(self):
        text = VBE.read_text().replace("indices_params:", "indices_params: &same")
        config = self.load("a.yaml", text + f"indices_params_list: [{'*same, ' * 6}]\n")
        self.assertEqual(config["indices_params_list"], [config["indices_params"]] * 6)

    def test_unknown_keys_warn(self):
        name = self.write("a.json", changed(FIXED, "owner", "me"))
        result = self.bitroof(*DUMP, "--tbe-config", name)
        self.assertIn("unknown key owner", result.stderr)
        self.assertEqual(parse_json(result.stdout), self.dump("--tbe-config", FIXED))

    def test_bad_fields(self):
        for sample, path, value, *fragments in [
            (FIXED, "T", "eight", "T: must be a whole number", "'eight'"),
            (FIXED, "pooling_params.sigma_l", 3, "sigma_l: is no field; did you mean sigma_L?"),
            (FIXED, "feature_tables_map", [0] * 8, "did you mean feature_table_map?"),
            (FIXED, "es", [9] * 8, "did you mean Es?"),
            (FIXED, "T", 2**21, "T:", "limit"),
            (FIXED, "E", -5, "E: must be", "-5"),
            (FIXED, "E", 1e300, "E: must be at most 2^40"),
            (FIXED, "D", 6.5, "D: must be a whole number"),
            (FIXED, "D", None, "D: must be", "null"),
            (FIXED, "weighted", 2, "weighted: must be true or false"),
            (FIXED, "Es", [1, 2], "Es: has 2 items, but T is 8"),
            (FIXED, "Ds", [], "Ds: must be a list"),
            (FIXED, "batch_params", [], "batch_params: must be an object"),
            (FIXED, "batch_params", {}, "batch_params.B: is missing"),
            (FIXED, "batch_params.sigma_B", 0, "sigma_B", "vbe_num_ranks"),
            (FIXED, "batch_params.vbe_distribution", "zipf", "normal or uniform"),
            (FIXED, "indices_params.heavy_hitters", [3.14, 2.71], "heavy_hitters", "5.85"),
            (FIXED, "indices_params.heavy_hitters", [0.5, -0.1], "heavy_hitters[1]"),
            (FIXED, "indices_params.zipf_s", 0, "indices_params.zipf_s"),
            (FIXED, "indices_params.index_dtype", "torch.int16", "index_dtype"),
            (FIXED, "E", 3, "heavy_hitters", "fewer than the 3 rows"),
            (PER_TABLE, "pooling_params.Ls", [1, 2, float("nan"), 4], "line 1", "not valid JSON"),
            (PER_TABLE, "batch_params.Bs", [1, 0, 1, 1], "batch_params.Bs[1]"),
            (PER_TABLE, "indices_params_list.2.heavy_hitters", [0.9, 0.2], "list[2].heavy_hitters"),
            (PER_TABLE, "feature_table_map", None, "needs feature_table_map"),
            (PER_TABLE, "feature_table_map", [0, 1, 0, 2], "map[2]", "next to each other"),
            (PER_TABLE, "feature_table_map", [0, 0, 1, 3], "map[3]", "no table 3"),
            (PER_TABLE, "feature_table_map", [0, 0, 1, 1], "no feature reads table 2"),
            (PER_TABLE, "embedding_specs", [[1, 2], 3, [4, 5]], "embedding_specs[1]"),
            (PER_TABLE, "Ds", [64, 64, 8, 128], "Ds[2]: is 8", "16"),
            (PER_TABLE, "max_indices", 5, "max_indices", "89299"),
        ]:
            with self.subTest(path=path, value=value):
                name = self.write("bad.json", changed(sample, path, value))
                self.assert_refused((*DUMP, "--tbe-config", name), "bad.json: ", *fragments)

    def test_bad_files(self):
        bomb = "a0: &a0 [1, 1]\n" + "".join(
            f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)
        )
        for name, content, *fragments in [
            ("cut.json", FIXED.read_text()[:200], "cut short", "line"),
            ("cut.yaml", VBE.read_text()[:200], "is missing"),
            ("deep.json", '{"T":' + "[" * 5000, "2048 levels"),
            ("deep.yaml", "T: " + "[" * 5000, "line 1", "64 levels"),
            ("bomb.yaml", bomb, "line", "1000000 values"),
            ("loop.yaml", "T: &a [*a]", "line 1", "*a"),
            ("twice.yaml", "T: 1\nT: 2\n", "line 2", "twice"),
            ("twice.json", '{"T": 1, "T": 2}', "duplicate"),
            ("two.yaml", "T: 1\n---\nT: 2\n", "line 3", "second document"),
            ("tab.yaml", "T: 1\nbatch_params:\n\tB: 2\n", "line 3", "not valid YAML"),
            ("list.yaml", "- 1\n", "not keys with values"),
            ("stub.yaml", "version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ]:
            with self.subTest(name=name):
                self.write(name, content)
                self.assert_refused((*DUMP, "--tbe-config", name), f"{name}: ", *fragments)

    def test_bad_flags(self):
        for words, *fragments in [
            ("--tbe-batch-size -3", "--tbe-batch-size", "-3"),
            ("--tbe-embedding-dim 8,16", "--tbe-embedding-dim", "'8,16'"),
            ("--tbe-embedding-dim-list 8,16", "--tbe-embedding-dim-list", "T is 32"),
            ("--tbe-num-embeddings-list 8,,16", "--tbe-num-embeddings-list", "Es[1]"),
            ("--tbe-indices-hitters 3.14,2.71", "--tbe-indices-hitters", "sum to"),
            ("--tbe-pooling-vl-dist uniform", "cannot apply without --tbe-pooling-vl-sigma"),
            ("--tbe-batch-vbe-ranks 8", "cannot apply without --tbe-batch-vbe-sigma"),
            ("--tbe-num-tables 1 --pooling-list 3 --tbe-pooling-vl-sigma 2", "would not vary"),
            ("--tbe-indices-zipf 1", "needs a value", "Q S"),
            ("--tbe-indices-zipf 1 -2", "--tbe-indices-zipf", "zipf_s"),
            ("--tbe-embedding-specs 8,16", "--tbe-embedding-specs"),
            ("--tbe-pooling-vl-sigma 4 --tbe-pooling-vl-dist uniform", "sigma_L", "at least 20"),
            ("--tbe-indices-dtype 32 --tbe-num-embeddings 3e9", "--tbe-indices-dtype", "32 bits"),
        ]:
            with self.subTest(words=words):
                self.assert_refused((*DUMP, *words.split()), *fragments)

    def test_the_config_is_not_overwritten(self):
        name = self.write("mine.json", FIXED.read_text())
        for flag in ("--dump-config", "--output"):
            self.assert_refused(("bench", "tbe", "--tbe-config", name, flag, name), flag, name)
