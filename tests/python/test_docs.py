"""Runs the programs that the docs show. tests/cli/test_examples.py runs their commands."""

import os
import re
import subprocess

import bitroof
import tensors
from command import REPOSITORY
from results import result_file, timing
from support import PackageTest


def blocks_in(page, language):
    text = (REPOSITORY / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


class Docs(PackageTest):
    def test_the_python_page(self):
        for side in "old", "new":
            self.write(f"{side}/1.json", result_file([timing("a", 1e-3)]))
        self.python("".join(b for b in blocks_in("python.md", "python") if "torchao" not in b))
        self.assertLessEqual({"squares.json", "change.html"}, set(self.files()))

    def test_serving_a_checkpoints_table(self):
        self.write("model", tensors.pack({"model.embed_tokens.weight": tensors.normal(50, 8)}))
        paths = self.folder / "model", self.folder / "packed.safetensors"
        bitroof.run("quantize", *paths, format="fused4")
        (program,) = blocks_in("embeddings.md", "python")
        check = "print(rows.shape, np.allclose(means, rows[:2], atol=1e-5))"
        self.assertEqual(self.python(program + check), "(3, 8) True")

    def test_the_c_program(self):
        source = self.write("example.c", blocks_in("c-api.md", "c")[0])
        library = os.path.abspath(os.path.join(os.environ["BITROOF_BUILD"], "libbitroof.a"))
        compiler = [os.environ.get("CC", "cc"), "-Wall", "-Werror", f"-I{REPOSITORY}/include"]
        subprocess.check_call([*compiler, source, library, "-lm", "-lpthread"], cwd=self.folder)
        product = subprocess.check_output([self.folder / "a.out"])
        self.assertAlmostEqual(float(product), 1 * 5 + 2 * 6, delta=0.5)
