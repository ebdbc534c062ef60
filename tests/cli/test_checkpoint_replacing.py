"""What a conversion may replace, and what it may not."""

import os
import shutil

from tensors import BACK, IN, OUT, CheckpointTest, Tensor, normal, pack
from test_checkpoint_folders import FIRST, LINEAR, ROWWISE, SECOND, SHARDS, FolderTest

FUSED4 = ("--format", "fused4")


def nudged(tensor):
    """As fine-tuning might leave it: only the last value differs."""
    return tensor._replace(data=tensor.data[:-1] + bytes([tensor.data[-1] ^ 0x80]))


class Files(CheckpointTest):
    def setUp(self):
        super().setUp()
        self.tensors = {"w": normal(4, 32), "ids": Tensor("U8", [2], b"12")}
        self.write(IN, pack(self.tensors))

    def test_own_output_is_replaced_whatever_its_options(self):
        self.write(OUT, b"")
        for flags in (FUSED4, ("--format", "nvfp4", "--swizzle"), ROWWISE, ROWWISE):
            self.bitroof("quantize", IN, OUT, *flags)
        for dtype in ("bf16", "fp32", "fp32"):
            self.bitroof("dequantize", OUT, BACK, "--dtype", dtype)
        self.assertEqual((self.load(OUT)["w"][0], self.load(BACK)["w"][0]), ("F8_E4M3", "F32"))

    def test_anything_else_needs_force(self):
        others = [b"notes", self.read(IN), pack({"v": normal(4, 32)})]
        for changes in [{key: nudged(tensor)} for key, tensor in self.tensors.items()]:
            self.quantize({**self.tensors, **changes}, "fused4")
            self.dequantize()
            others += [self.read(OUT), self.read(BACK)]
        self.quantize(self.tensors, "fused4")
        for content in others:
            for words in [("quantize", IN, "old", *FUSED4), ("dequantize", OUT, "old")]:
                self.write("old", content)
                self.assert_refused(words, "old", "--force")
                self.assertEqual(self.read("old"), content)
                self.bitroof(*words, "--force")
                self.assertNotEqual(self.read("old"), content)

    def test_links_are_replaced_and_their_targets_stay(self):
        blob, link = self.read(IN), "snapshot/model.safetensors"
        self.write("snapshot/config.json", {"model_type": "llama"})
        for make in (os.symlink, os.link):
            for source in (link, IN):
                make(self.folder / IN, self.folder / link)
                self.bitroof("quantize", source, link, *FUSED4)
                self.assertEqual((self.read(IN), self.load(link)["w"].dtype), (blob, "U8"))
                os.unlink(self.folder / link)

    def test_rows_without_a_record_are_never_replaced(self):
        for packed, wrong in [("fused8", "fused4"), ("fused4", "fused8")]:
            content = pack(self.quantize({"w": normal(40, 32)}, packed))
            self.write(IN, content)
            self.assert_refused(("dequantize", IN, BACK, "--format", wrong), "'w'", "--format")
            for name in ("fused8", "fused4", "fused2"):
                self.assert_refused(
                    ("dequantize", IN, f"./{IN}", "--format", name, "--force"), "'w'"
                )
            self.assertEqual(self.read(IN), content)

    def test_no_format_is_suggested_for_other_bytes(self):
        self.write(IN, pack({"w": Tensor("U8", [2, 16], b"\xff" * 32)}))
        self.assertNotIn("--format", self.bitroof("dequantize", IN, BACK, status=2).stderr)

    def test_the_report_spares_the_files_beside_a_shard(self):
        self.write("tokenizer.json", "tokens")
        os.symlink("tokenizer.json", self.folder / "link.json")
        for name in ("tokenizer.json", "link.json", "generation_config.json"):
            self.assert_refused(("quantize", IN, OUT, *FUSED4, "--output", name), "--output", name)
        self.assertEqual(self.read("tokenizer.json"), b"tokens")


class Folders(FolderTest):
    def setUp(self):
        super().setUp()
        self.write_model()
        for name in ("tokenizer.json", "chat_template.jinja", "LICENSE", "pooling/config.json"):
            self.write(f"in/{name}", name)
        self.bitroof("quantize", "in", "fp8", *ROWWISE)

    def assert_spared(self, words, *fragments):
        before = self.tree(".")
        self.assert_refused(words, *fragments)
        self.assertEqual(self.tree("."), before)

    def test_dequantize_replaces_only_its_own_output(self):
        self.assert_spared(("dequantize", "fp8", "in"), "--force")
        for dtype in ("fp32", "bf16"):
            self.bitroof("dequantize", "fp8", "back", "--dtype", dtype)
        tensors = self.load(f"back/{SECOND}")
        self.write(f"back/{SECOND}", pack({**tensors, LINEAR[1]: nudged(tensors[LINEAR[1]])}))
        self.assert_spared(("dequantize", "fp8", "back"), "--force")

    def test_another_model_leaves_nothing_of_the_first(self):
        self.write("b/config.json", {"model_type": "llama"})
        self.write("b/model.safetensors", pack(SHARDS[FIRST]))
        self.write("fp8/.git/HEAD", "mine")
        shutil.copytree(self.folder / "fp8", self.folder / "here")
        self.assert_spared(("quantize", "b", "fp8", *ROWWISE), "--force")
        self.bitroof("quantize", "b", "fp8", *ROWWISE, "--force")
        expected = self.tree("fp8")
        self.assertEqual(set(expected), {"config.json", "model.safetensors", ".git/HEAD"})
        self.folder /= "here"  # the working directory is filled one file at a time
        self.bitroof("quantize", "../b", ".", *ROWWISE, "--force")
        self.assertEqual((self.tree("."), len(self.files())), (expected, 3))

    def test_force_keeps_the_other_files_of_a_folder_that_is_no_model(self):
        for name in ("thesis.tex", "added_tokens.json", "tokenizer.json"):
            self.write(f"desk/{name}", "mine")
        self.bitroof("quantize", "in", "desk", *ROWWISE, "--force")
        self.assertEqual(self.tree("desk"), {**self.tree("fp8"), "thesis.tex": b"mine"})

    def test_files_around_the_same_weights(self):
        again = ("quantize", "in", "fp8", *ROWWISE)
        self.write("in/tokenizer.json", "mended")
        self.bitroof(*again)
        self.assertEqual(self.read("fp8/tokenizer.json"), b"mended")
        for name in ("tokenizer.json", "config.json", "pooling/config.json"):
            os.utime(self.folder / "in" / name, (0, 0))
            self.write(f"fp8/{name}", {"edited": True})
            self.assert_spared(again, f"fp8/{name}", "changed", "--force")
            self.bitroof(*again, "--force")
        os.unlink(self.folder / "in/chat_template.jinja")
        self.assert_spared(again, "fp8/chat_template.jinja", "--force")

    def test_not_even_force_replaces_an_input(self):
        os.symlink("in/pooling", self.folder / "alias")
        shutil.copytree(self.folder / "in", self.folder / "view", copy_function=os.symlink)
        for source, out in [
            ("in", "."),
            ("in", "in/.."),
            ("in", "alias"),
            ("in", "in/pooling"),
            ("view", "in"),
        ]:
            self.assert_spared(("quantize", source, out, *ROWWISE, "--force"), out, "name a new")

    def test_outputs_inside_the_input_are_not_copied(self):
        for out in ("in/a", "in/b", "in/a"):
            self.bitroof("quantize", "in", out, *ROWWISE)
            self.assertEqual(self.tree(out), self.tree("fp8"))

    def test_a_snapshot_of_links_in_place(self):
        shutil.copytree(self.folder / "in", self.folder / "view", copy_function=os.symlink)
        blobs = self.tree("in")
        self.bitroof("quantize", "view", "view", *ROWWISE)
        self.assertEqual((self.tree("in"), self.tree("view")), (blobs, self.tree("fp8")))

    def test_the_report_stays_out_of_both_models(self):
        self.write("blob.json", "blob")
        os.symlink("../blob.json", self.folder / "in/vocab.json")
        os.symlink("fp8/tokenizer.json", self.folder / "link.json")
        existing = ("in/tokenizer.json", "in/pooling/config.json", "blob.json", "link.json")
        for name in (*existing, "fp8/../in/pooling/new.csv", "fp8/new.json"):
            words = ("quantize", "in", "fp8", *ROWWISE, "--force", "--output", name)
            self.assert_spared(words, "--output", name)
