"""The layers that presets and Hugging Face configs give."""

import re
import unittest

from command import PRESET, REPOSITORY, TINY_LLAMA, CommandTest, pick, without

PUBLISHED = REPOSITORY.parent / "shared" / "inputs" / "models"

TINY_MIXTRAL = {
    **TINY_LLAMA,
    "model_type": "mixtral",
    "num_local_experts": 8,
    "num_experts_per_tok": 2,
}


class ModelTest(CommandTest):
    def predict(self, model, tokens=1):
        if isinstance(model, dict):
            model = self.write("config.json", model)
        return ("roofline", "--model", model, "--M", tokens, *PRESET)

    def layers(self, model):
        return pick(self.rows(*self.predict(model)), "name", "K", "N", "count")


@unittest.skipUnless((PUBLISHED / "README.md").exists(), f"{PUBLISHED} is absent")
class PublishedConfigs(ModelTest):
    def tables(self):
        tables = {}
        for section in (PUBLISHED / "README.md").read_text("utf-8").split("\n## ")[1:]:
            rows = re.findall(r"^\| (\S+) \| (\d+) \| (\d+) \| (\d+) \|$", section, re.MULTILINE)
            name = section.split()[0].removesuffix(".json")
            tables[name] = [(layer, *map(int, sizes)) for layer, *sizes in rows]
        self.assertGreaterEqual(len(tables), 6)
        return tables.items()

    def test_configs(self):
        for name, layers in self.tables():
            with self.subTest(name):
                self.assertEqual(self.layers(PUBLISHED / f"{name}.json"), layers)

    def test_presets(self):
        for name, layers in self.tables():
            with self.subTest(name):
                self.assertEqual(self.layers(name), layers)


class Presets(ModelTest):
    def test_linear_weights(self):
        for name, weights in {
            "llama-3.1-8b": 7_504_658_432,
            "qwen3-0.6b": 595_984_384,
            "gpt2-large": 772_117_760,
            "mixtral-8x7b": 46_571_454_464,
            "deepseek-v3": 670_098_718_720,
            "qwen3-vl-32b": 31_983_534_080,
        }.items():
            with self.subTest(name):
                self.assertEqual(
                    sum(k * n * count for _, k, n, count in self.layers(name)), weights
                )

    def test_help_lists_them_all(self):
        message = self.bitroof(*self.predict("nothing"), status=2).stderr
        presets = message.split("The choices are ")[1].strip().split(", ")
        listed = self.text("roofline", "--help")
        self.assertEqual([name for name in presets if name not in listed], [])


class DenseConfigs(ModelTest):
    def test_gated(self):
        self.assertEqual(
            self.layers(TINY_LLAMA),
            [
                ("q_proj", 64, 64, 4),
                ("k_proj", 64, 16, 4),
                ("v_proj", 64, 16, 4),
                ("o_proj", 64, 64, 4),
                ("gate_proj", 64, 160, 4),
                ("up_proj", 64, 160, 4),
                ("down_proj", 160, 64, 4),
                ("lm_head", 64, 300, 1),
            ],
        )
        self.assertEqual(self.bitroof(*self.predict(TINY_LLAMA)).stderr, "")

    def test_plain_mlp_with_older_keys(self):
        config = {"model_type": "gptj", "n_embd": 64, "n_layer": 2, "n_head": 4, "n_inner": None}
        layers = self.layers({**config, "vocab_size": 99})
        self.assertEqual(layers[4:-1], [("fc_in", 64, 256, 2), ("fc_out", 256, 64, 2)])

    def test_head_shapes(self):
        for change, q, kv in [
            ({"head_dim": 32}, 256, 64),
            ({"head_dim": None}, 64, 16),
            ({"num_key_value_heads": None}, 64, 64),
            ({"multi_query": True}, 64, 8),
        ]:
            with self.subTest(change):
                widths = [n for _, _, n, _ in self.layers({**TINY_LLAMA, **change})[:3]]
                self.assertEqual(widths, [q, kv, kv])

    def test_equivalent_forms(self):
        expected = self.layers(TINY_LLAMA)
        self.write("model/config.json", TINY_LLAMA)
        for model in [
            "model",
            "model/",
            {"text_config": TINY_LLAMA, "vision_config": {"hidden_size": 7}},
            {**TINY_LLAMA, "limits": [float("-inf"), float("inf"), float("nan")]},
            {**TINY_LLAMA, "num_local_experts": 0, "num_experts_per_tok": 0},
            {**TINY_LLAMA, "num_experts": None, "num_experts_per_tok": None},
        ]:
            with self.subTest(model):
                self.assertEqual(self.layers(model), expected)

    def test_unknown_type_is_gated_and_says_so(self):
        config = {**TINY_LLAMA, "model_type": "novel"}
        self.assertEqual(self.layers(config), self.layers(TINY_LLAMA))

    def test_missing_key_is_named(self):
        for key in without(TINY_LLAMA, "model_type", "num_key_value_heads"):
            with self.subTest(key):
                words = self.predict(without(TINY_LLAMA, key))
                self.assert_refused(words, "config.json", f"{key} is missing")

    def test_wrong_value_is_named(self):
        for value in (0, -64, 64.5, 1e30, "wide", [64], True):
            with self.subTest(value):
                words = self.predict({**TINY_LLAMA, "hidden_size": value})
                self.assert_refused(words, "hidden_size", "whole number")

    def test_encoder_decoder_is_refused(self):
        self.assert_refused(self.predict({**TINY_LLAMA, "is_encoder_decoder": True}), "--shapes")


class ExpertConfigs(ModelTest):
    def test_spellings(self):
        for count, width in [
            ("num_local_experts", "intermediate_size"),
            ("num_experts", "moe_intermediate_size"),
            ("n_routed_experts", "expert_intermediate_size"),
            ("moe_num_experts", "moe_ffn_hidden_size"),
            ("num_routed_experts", "expert_hidden_size"),
            ("n_experts", "expert_ffn_hidden_size"),
        ]:
            with self.subTest(count):
                config = {**without(TINY_MIXTRAL, "num_local_experts"), count: 6, width: 24}
                layers = self.layers(config)
                self.assertIn(("router", 64, 6, 4), layers)
                self.assertIn(("expert.down_proj", 24, 64, 24), layers)

    def test_dense_layers_and_shared_experts(self):
        extra = {"first_k_dense_replace": 1, "n_shared_experts": 2, "moe_intermediate_size": 24}
        layers = self.layers({**TINY_MIXTRAL, **extra})
        self.assertEqual(
            [layer for layer in layers if layer[0].endswith("up_proj")],
            [
                ("dense.up_proj", 64, 160, 1),
                ("expert.up_proj", 64, 24, 24),
                ("shared.up_proj", 64, 48, 3),
            ],
        )

    def test_which_layers_have_experts(self):
        for change, count in [
            ({"decoder_sparse_step": 2}, 2),
            ({"mlp_only_layers": [0]}, 3),
            ({"moe_layer_freq": 3}, 2),
            ({"moe_layer_freq": [0, 1, 1, 1]}, 3),
        ]:
            with self.subTest(change):
                self.assertIn(("router", 64, 8, count), self.layers({**TINY_MIXTRAL, **change}))

    def test_totals_count_only_the_experts_in_use(self):
        for tokens, used, m in [(1, 2, 1), (3, 6, 1), (5, 8, 2), (64, 8, 16)]:
            with self.subTest(tokens=tokens):
                report = self.report(*self.predict(TINY_MIXTRAL, tokens))
                total_s = 0
                for row in report["results"]:
                    is_expert = row["name"].startswith("expert.")
                    self.assertEqual(row["M"], m if is_expert else tokens)
                    total_s += row["r_bf16_gemm_s"] * (4 * used if is_expert else row["count"])
                self.assert_close(report["summary"][0]["r_bf16_gemm_s"], total_s)

    def test_qwen_gates_its_shared_expert(self):
        widths = {"moe_intermediate_size": 32, "shared_expert_intermediate_size": 48}
        config = {**TINY_MIXTRAL, "model_type": "qwen2_moe", **widths}
        self.assertIn(("shared.router", 64, 1, 4), self.layers(config))
        (total,) = self.report(*self.predict(config))["summary"]
        self.assertIn("re:.*shared_expert_gate$", total["ignore"])

    def test_a_gpu_runs_the_experts_of_a_block_in_one_kernel(self):
        rows = {row["name"]: row for row in self.rows(*self.predict("deepseek-v3", 32), "--tp", 8)}
        grouped, alone = rows["expert.up_proj"], rows["shared.up_proj"]
        self.assertEqual(pick([grouped, alone], "active_experts"), [(256,), (None,)])
        self.assertEqual(pick([grouped, alone], "verdict"), [("pays",), ("loses",)])
        self.assertGreater(grouped["expected_bf16_s"], 2 * grouped["K"] * grouped["N"] / 3.35e12)

    def test_missing_key_is_named(self):
        for config, key in [
            (without(TINY_MIXTRAL, "num_experts_per_tok"), "num_experts_per_tok"),
            (without(TINY_MIXTRAL, "num_local_experts"), "num_local_experts"),
            ({**TINY_MIXTRAL, "model_type": "deepseek_v3"}, "moe_intermediate_size"),
            ({**TINY_MIXTRAL, "model_type": "qwen3_moe"}, "moe_intermediate_size"),
        ]:
            with self.subTest(key):
                self.assert_refused(self.predict(config), f"{key} is missing")

    def test_more_experts_used_than_exist(self):
        config = {**TINY_MIXTRAL, "num_experts_per_tok": 9}
        self.assert_refused(self.predict(config), "only 8 experts")
