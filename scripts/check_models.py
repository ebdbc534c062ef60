"""Holds bitroof's reading of configs against the models that Transformers builds from them.

    python scripts/check_models.py build/bitroof [MODEL_TYPE..]

Every type's default config is tried. A type that bitroof accepts is then tried with each key
changed, added and removed. A config must be right or refused. It needs PyTorch and Transformers.
"""

import collections
import copy
import json
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

import torch
import transformers
from transformers.models.auto import modeling_auto as auto

Config = dict[str, Any]

CLASSES = {
    **auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
    **auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES,
    **auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES,
}
LAYER_KEYS = ("num_hidden_layers", "n_layer", "n_layers", "num_layers")
ADDED: Config = {
    "head_dim": 48,
    "num_key_value_heads": 4,
    "intermediate_size": 96,
    "multi_query": True,
    "num_experts": 16,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 40,
    "n_shared_experts": 3,
    "first_k_dense_replace": 2,
    "moe_layer_freq": 2,
    "mlp_only_layers": [1],
    "moe_layers": [2],
    "tie_word_embeddings": True,
}
# These defaults make no working model.
REPAIRS: dict[str, Config] = {
    "dbrx": {"attn_config": {"kv_n_heads": 2, "rope_theta": 1e4}, "num_key_value_heads": 2},
    "deepseek_v2": {"num_experts_per_tok": 2},
    "glm4_moe": {"head_dim": 128},
    "ministral": {"head_dim": 128},
    "nemotron": {"num_key_value_heads": 8},
}
UNRELATED = re.compile(
    "token|position|window|seq_len|cache|bias|rope|rot|scal|output_|n_ctx|summary|_version"
)


def decoder_of(config: Config) -> Config:
    return config.get("text_config") or config


def default_config(model_type: str) -> Config:
    """With four layers, which build quickly."""
    config: Config = json.loads(transformers.CONFIG_MAPPING[model_type]().to_json_string())
    config["architectures"] = [CLASSES[model_type]]
    decoder = decoder_of(config)
    for key in decoder.keys() & LAYER_KEYS:
        decoder[key] = 4
    for key in ("layer_types", "no_rope_layers", "moe_layers", "moe_layer_end_index"):
        decoder.pop(key, None)
    changes = {"attention_types": [[["global"], 4]], "cross_attention_layers": [1]}
    decoder.update({key: changes[key] for key in decoder.keys() & changes})
    decoder.pop("attention_layers", None)
    decoder.update(REPAIRS.get(decoder["model_type"], {}))
    return config


def variants(config: Config) -> Iterator[tuple[str, Config]]:
    def changed(key: str, *value: Any) -> tuple[str, Config]:
        variant = copy.deepcopy(config)
        decoder_of(variant).pop(key, None)
        decoder_of(variant).update(zip([key], value))
        return f"{key}={value[0]}" if value else f"no {key}", variant

    for key, value in decoder_of(config).items():
        if isinstance(value, int) and (not UNRELATED.search(key) or key.endswith("per_tok")):
            yield changed(key)
            yield changed(key, None)
            yield changed(key, not value if isinstance(value, bool) else 2 * value or 1)
    for key, value in ADDED.items():
        yield changed(key, value)
    bare = copy.deepcopy(config)  # so that a default cannot be right by chance
    for key in decoder_of(bare).keys() & {"num_attention_heads", "n_head", "n_heads"}:
        decoder_of(bare)[key] *= 2
    for key in ("head_dim", "num_key_value_heads"):
        decoder_of(bare).pop(key, None)
    yield "twice the heads, and no sizes", bare


def predict(command: str, config: Config) -> Any:
    """The A100 has no fp8, so every layer is on its list of layers to ignore."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(config, file)
        file.flush()
        words = ["roofline", "--model", file.name, "--M=1", "--device=a100", "--json"]
        done = subprocess.run([command, *words], capture_output=True, check=False)
    return json.loads(done.stdout) if done.returncode != 2 else None


def build(config: Config) -> Any:
    kind = getattr(transformers, config["architectures"][0])
    with torch.device("meta"):
        return kind(transformers.CONFIG_MAPPING[config["model_type"]](**copy.deepcopy(config)))


def matrices(model: Any) -> dict[str, int]:
    """The weights of the language model's linear layers, routers and stacked experts."""
    decoder, head = model.get_decoder(), model.get_output_embeddings()
    own = {head, *decoder.modules()}
    return {
        f"{path}.{name}".removesuffix(".weight"): weight.numel()
        for path, module in model.named_modules()
        if module in own and not isinstance(module, torch.nn.Embedding)
        for name, weight in module.named_parameters(recurse=False)
        if weight.dim() > 1 and "bias" not in name and "norm" not in type(module).__name__.lower()
    }


def faults(report: Any, model: Any) -> Iterator[str]:
    """Stacked experts go by the paths that llm-compressor gives them, which are a list's."""
    real, total = matrices(model), report["summary"][0]
    weights = sum(row["count"] * row["K"] * row["N"] for row in report["results"])
    if weights != sum(real.values()):
        yield f"{weights} weights, not {sum(real.values())}"
    tied = model.get_output_embeddings().weight is model.get_input_embeddings().weight
    if tied != (total["weight_bytes_bf16"] == 2 * weights):
        yield f"the head is {'' if tied else 'not '}tied"
    for path in real:
        listed = re.sub(r"experts\.(gate_)?(up|down)_proj$", r"experts.0.\2_proj", path)
        if not any(re.match(pattern[3:], listed) for pattern in total["ignore"]):
            yield f"no pattern matches {path}"
            return


def judge(command: str, name: str, config: Config) -> str:
    report = predict(command, config)
    if not report:
        return "refused"
    try:
        found = list(faults(report, build(config)))
    except Exception:
        return "not built by Transformers"
    if found:
        print(f"{config['model_type']}, {name}: {'; '.join(found)}", flush=True)
    return "wrong" if found else "right"


def main(command: str, *model_types: str) -> int:
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    outcomes: collections.Counter[str] = collections.Counter()
    for model_type in model_types or CLASSES:
        try:
            config = default_config(model_type)
        except Exception:
            continue  # it has no default
        outcome = judge(command, "default", config)
        outcomes[outcome] += 1
        # A wrapper's decoder is varied under its own type.
        if outcome == "right" and decoder_of(config)["model_type"] not in CLASSES.keys() - {
            model_type
        }:
            outcomes.update(judge(command, *variant) for variant in variants(config))
    print(dict(outcomes))
    return int(outcomes["wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
