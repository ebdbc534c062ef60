import copy
import gc
import json

import bitroof
from support import BF16, PackageTest, normal, np

ERRORS = {
    **dict.fromkeys(["tensorwise", "rowwise", "rowwise_with_gw_hp", "blockwise", "mxfp8"], 0.08),
    "mxfp4": 0.2,
    "unquantized": 1e-5,
}
DELAYED = {"scaling_type_x": "delayed", "scaling_type_dL_dY": "delayed", "history": 3}


def step(layer, seed):
    y = layer.forward(normal(4, 8, seed=seed) * (9 - seed), normal(6, 8))
    dx = layer.backward(normal(4, 6, seed=seed)).dx
    layer.sync()
    return y.tobytes() + dx.tobytes()


class Linear(PackageTest):
    def test_a_step_of_each_recipe(self):
        x, w, bias, dy = normal(128, 256), normal(128, 256, seed=1), normal(128), normal(128, 128)
        for recipe, error in ERRORS.items():
            with self.subTest(recipe):
                layer = bitroof.Linear(recipe)
                y = layer.forward(x.copy(), w.copy(), bias)  # which only the layer keeps alive
                self.assert_same(layer.infer(x, w, bias), y)
                dx, dw, dbias = layer.backward(dy)
                self.assertFalse(layer.sync())
                self.assert_near(y, x @ w.T + bias, error)
                self.assert_near(dx, dy @ w, error)
                self.assert_near(dw, dy.T @ x, error)
                self.assert_near(dbias, dy.sum(0))

    def test_gradients_follow_their_inputs(self):
        layer = bitroof.Linear()
        y = layer.forward(normal(2, 8, dtype=BF16), normal(4, 8))
        dx, dw, dbias = layer.backward(y, need_dx=False)
        self.assertEqual((y.dtype, dx, dw.dtype, dbias), (BF16, None, np.float32, None))

    def test_sync_flags_a_nan(self):
        layer = bitroof.Linear(scaling_type_x="static", static_scale=4)
        layer.forward(np.full((2, 8), np.nan, np.float32), normal(4, 8))
        self.assertTrue(layer.sync())
        state = layer.state_dict()["x"]
        self.assertEqual((state["scale"], state["non_finite_steps"]), (4, 1))

    def test_training_resumes_from_the_state(self):
        first, resumed = bitroof.Linear(**DELAYED), bitroof.Linear(**DELAYED)
        step(first, 0), step(first, 1)
        resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
        expected = step(first, 2)
        self.assertEqual(step(resumed, 2), expected)
        self.assertNotEqual(step(bitroof.Linear(**DELAYED), 2), expected)
        self.refuses("history", bitroof.Linear().load_state_dict, first.state_dict())

    def test_misuse(self):
        x = normal(4, 8)
        self.refuses("tensorwise", bitroof.Linear, "rowwise", scaling_type_w="delayed")
        self.refuses("only to static scaling", bitroof.Linear, static_scale=2)
        layer = copy.copy(bitroof.Linear("unquantized"))
        gc.collect()
        self.refuses("backward before forward", layer.backward, x)
        self.refuses("sync before forward", layer.sync)
        layer.forward(x, normal(3, 8))
        self.refuses("a second forward", layer.forward, x, x)
        self.refuses("dy: is 4 x 8, but must be M x N", layer.backward, x)
        x.resize((1, 1), refcheck=False)
        self.refuses("x: has been moved or resized", layer.backward, normal(4, 3))

    def test_backward_is_right_or_refused_after_an_input_has_changed(self):
        for recipe in (known.name.decode() for known in bitroof._catalog.linear_recipes()):
            for changed in 0, 1:
                with self.subTest(recipe, changed=changed):
                    layer, inputs = bitroof.Linear(recipe), [normal(128, 128), normal(128, 128)]
                    expected = layer.backward(layer.forward(*inputs))
                    layer.sync()
                    y = layer.forward(*inputs)
                    inputs[changed] *= 2
                    try:
                        gradients = layer.backward(y)
                    except bitroof.InputError as error:
                        self.assertIn("has changed since forward", str(error))
                    else:
                        self.assert_same(gradients.dx, expected.dx)
                        self.assert_same(gradients.dw, expected.dw)
