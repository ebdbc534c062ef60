"""Every command takes the names in docs/formats.md, and answers with the released spellings."""

import re

from command import PRESET, QUICK, REPOSITORY, SMALL, CommandTest, pick
from tensors import IN, OUT, normal, pack


def documented_names():
    """Each recipe's and each format's other names, as (other name, own name)."""
    text = (REPOSITORY / "docs" / "formats.md").read_text().split("\n## ")[1]
    recipes, formats = [], []
    for line in re.findall(r"^\| `.*", text, re.MULTILINE):
        (recipe,), (format,), both, own = (re.findall("`(.*?)`", c) for c in line.split("|")[1:5])
        swaps = not recipe.endswith("weight_only")
        recipes += [(name, recipe) for name in both + own + [format] * swaps]
        formats += [(name, format) for name in both + [recipe] * swaps]
    return recipes, formats


RECIPE_NAMES, FORMAT_NAMES = documented_names()


class Vocabulary(CommandTest):
    def test_the_table_has_what_people_type(self):
        known = {"fp8": "rowwise", "w8a8": "int8", "w8a16": "int8_weight_only"}
        self.assertLessEqual(known.items(), dict(RECIPE_NAMES).items())
        self.assertLessEqual({"rowwise": "fp8-rowwise"}.items(), dict(FORMAT_NAMES).items())

    def test_recipes(self):
        for name, recipe in RECIPE_NAMES:
            with self.subTest(name):
                rows = self.rows("roofline", *PRESET, *SMALL, "--recipe", name.upper())
                self.assertEqual(pick(rows, "recipe"), [(recipe,)])

    def test_two_names_for_one_recipe_give_one_row(self):
        rows = self.rows("bench", "gemm", *QUICK, *SMALL, "--kernels", "fp8,fp8-rowwise,w8a8")
        self.assertEqual(pick(rows, "kernel"), [("rowwise",), ("int8",)])

    def test_training_takes_them_too(self):
        rows = self.rows("bench", "linear", *QUICK, *SMALL, "--recipe", "fp8-rowwise")
        self.assertEqual({row["kernel"] for row in rows} - {"bf16"}, {"rowwise"})

    def test_tables(self):
        words = ("bench", "tbe", "--tbe-num-tables", 1, "--tbe-num-embeddings", 50, *QUICK[:2])
        words += ("--tbe-batch-size", 2, "--bench-iterations", 2, "--rotating-size", "256KiB")
        ours, fbgemms = (
            pick(self.rows(*words, "--emb-weights-dtype", names), "workload")
            for names in ("nbit8,NBIT4,nbit2", "int8,int4,int2")
        )
        self.assertEqual((len(ours), ours), (3, fbgemms))
        self.assertIn("bounds_check=warning", ours[0][0])

    def test_formats(self):
        self.write(IN, pack({"w": normal(4, 32)}))
        for name, format in FORMAT_NAMES:
            with self.subTest(name):
                written = []
                for spelling in (name, format):
                    self.bitroof("quantize", IN, OUT, "--format", spelling, "--force")
                    written.append((self.folder / OUT).read_bytes())
                self.assertEqual(*written)

    def test_a_part_of_a_name_is_refused(self):
        for name in ("fp", "w8a", "fp8 fp8-rowwise", "fp8_dynamic_"):
            self.assert_refused(("roofline", *PRESET, *SMALL, "--recipe", name), "unknown recipe")
