"""Every kind of product with a parameter that bitroof.torch.layers must count or refuse."""

import importlib.util
import unittest

import bitroof
from support import PackageTest

try:
    import torch
    from torch import nn
    from torch.nn import functional
except ImportError:
    raise unittest.SkipTest("PyTorch is not installed") from None


class Uses(nn.Module):
    """Gives `function` its input and a parameter of this shape."""

    def __init__(self, function, *shape):
        super().__init__()
        self.function, self.w = function, nn.Parameter(torch.ones(shape))

    def forward(self, x):
        return self.function(x, self.w)


def shapes(model, example, **options):
    layers = bitroof.torch.layers(model, example, **options)
    return [tuple(layer[key] for key in ("name", "M", "K", "N", "count")) for layer in layers]


def one_by_one(x, w):
    return [functional.linear(x[:rows], w[torch.tensor(i)]) for i, rows in enumerate((2, 1, 2, 0))]


def grouped(x, w):
    ends = torch.tensor([4, 6, 6, 10], dtype=torch.int32, device=x.device)
    return functional.grouped_mm(x.flatten(0, 1).bfloat16(), w.bfloat16().mT, offs=ends)


class Products(PackageTest):
    X = torch.ones(2, 5, 8)

    def test_each_way_to_multiply_by_a_matrix(self):
        for name, function in {
            "linear": functional.linear,
            "matmul": lambda x, w: x @ w.T,
            "from the left": lambda x, w: w @ x.flatten(0, 1).T,
            "einsum": lambda x, w: torch.einsum("btk,nk->btn", x, w),
            "broadcast": lambda x, w: torch.bmm(x, w.T.expand(2, 8, 24)),
            "cast and masked": lambda x, w: x.double() @ (w * torch.ones(24, 8)).double().T,
            "before attention": lambda x, w: (y := x @ w.T) @ y.mT,
        }.items():
            for mode in torch.no_grad, torch.inference_mode:
                with self.subTest(name, mode=mode), mode():
                    self.assertEqual(shapes(Uses(function, 24, 8), self.X), [("w", 10, 8, 24, 1)])

    def test_lookups_and_sums_are_no_layers(self):
        self.assertEqual(shapes(Uses(lambda x, w: (x + w) @ x.mT, 5, 8), self.X), [])
        self.assertEqual(shapes(nn.Embedding(4, 8), torch.tensor([[1]])), [])

    def test_multihead_attention(self):
        model = nn.TransformerEncoderLayer(8, 2, 32, batch_first=True)
        self.assertEqual(
            shapes(model, self.X),
            [
                ("self_attn.in_proj_weight", 10, 8, 24, 1),
                ("self_attn.out_proj", 10, 8, 8, 1),
                ("linear1", 10, 8, 32, 1),
                ("linear2", 10, 32, 8, 1),
            ],
        )

    def test_a_model_that_was_made_in_inference_mode(self):
        with torch.inference_mode():
            model, x = nn.Sequential(nn.BatchNorm1d(5), nn.Linear(8, 4), nn.LSTM(4, 2)), self.X + 1
            self.assertEqual(len(shapes(model, x)), 3)
        self.assertEqual(len(shapes(model, x)), 3)

    def test_stacked_experts(self):
        for function, x, expected in [
            (one_by_one, self.X[0], [("w", 2, 8, 24, 2), ("w", 1, 8, 24, 1)]),
            (grouped, self.X, [("w", 4, 8, 24, 2), ("w", 2, 8, 24, 1)]),
            (grouped, self.X.to("meta"), [("w", 3, 8, 24, 2), ("w", 2, 8, 24, 2)]),
            (lambda x, w: x.expand(4, 5, 8) @ w.mT, self.X[0], [("w", 5, 8, 24, 4)]),
        ]:
            with self.subTest(expected):
                self.assertEqual(shapes(Uses(function, 4, 24, 8).to(x.device), x), expected)
        layers = bitroof.torch.layers(Uses(grouped, 4, 24, 8), self.X)
        rows = bitroof.roofline(layers, device="h100-sxm")
        self.assertEqual([row["active_experts"] for row in rows], [3, 3])

    def test_recurrent_and_convolutional_layers(self):
        self.assertEqual(
            shapes(nn.LSTM(8, 4), self.X),
            [("weight_ih_l0", 10, 8, 16, 1), ("weight_hh_l0", 5, 4, 16, 2)],
        )
        self.assertTrue(torch.backends.mkldnn.enabled)
        model = nn.Sequential(nn.Conv1d(5, 6, 3), nn.ConvTranspose1d(6, 4, 5, groups=2))
        self.assertEqual(shapes(model, self.X), [("0", 12, 15, 6, 1), ("1", 12, 3, 10, 2)])

    def test_a_tied_weight_goes_by_the_module_that_multiplies(self):
        model = nn.Sequential(nn.Embedding(24, 8), nn.Linear(8, 24))
        model[1].weight = model[0].weight
        self.assertEqual(shapes(model, torch.tensor([1, 2])), [("1", 2, 8, 24, 1)])

    def test_what_cannot_be_counted_is_refused(self):
        class Pair(nn.Bilinear):
            def forward(self, x):
                return super().forward(x, x)

        outside_pytorch = Uses(lambda x, w: w.T.data_ptr() and x, 8, 8)
        for unknown, name in (Pair(8, 8, 8), "0"), (outside_pytorch, "0.w"):
            with self.subTest(name):
                model = nn.Sequential(unknown, nn.Linear(8, 4))
                self.refuses(f"cannot count '{name}'", bitroof.torch.layers, model, self.X)
                self.assertEqual(shapes(model, self.X, leave_out=["0*"]), [("1", 10, 8, 4, 1)])

    @unittest.skipUnless(importlib.util.find_spec("transformers"), "Transformers is not installed")
    def test_a_mixtral_does_the_work_that_its_config_implies(self):
        import transformers
        from command import TINY_LLAMA

        config = {**TINY_LLAMA, "model_type": "mixtral", "num_experts": 8, "num_experts_per_tok": 2}
        path = self.folder / self.write("config.json", config)
        rows = bitroof.roofline(model=path, M=16, device="h100-sxm")
        expected = sum(row["M"] * row["K"] * row["N"] * row["count"] for row in rows)
        for kind in "eager", "grouped_mm", "batched_mm":
            with self.subTest(kind):
                model = transformers.AutoModelForCausalLM.from_config(
                    transformers.AutoConfig.for_model(**config), experts_implementation=kind
                )
                layers = shapes(model, torch.arange(16).view(2, 8))
                self.assertEqual(sum(m * k * n * count for _, m, k, n, count in layers), expected)
