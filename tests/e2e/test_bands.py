"""Large layers that the CPU runs band by band."""

import json

import numpy as np
import pytest

import reference
import small_models
from checks import assert_same_bits, thorough
from compare import relative_error

pytestmark = pytest.mark.cpu_only

# Every template that has bands, with heights that none of them divides, and two images.
LAYERS = """(float[2,3,150,67] x) => (float[2,12,25,34] y) {
  c0 = Conv<pads=[1,1,1,1]>(x, w0, b0)  r0 = Relu(c0)
  c1 = Conv<pads=[2,1,0,1], group=37>(r0, w1)
  c2 = Conv(c1, w2)  r2 = Relu(c2)
  c3 = Conv<pads=[4,2,5,2], strides=[2,2], dilations=[2,1], group=70>(r2, w3)
  c4 = Conv(c3, w4)
  c5 = Conv<strides=[3,1]>(c4, w5)
  y = Neg(c5)
}"""
SHAPES = [(37, 3, 3, 3), (37, 1, 3, 3), (70, 37, 1, 1), (70, 1, 5, 5), (120, 70, 1, 1), (12, 120, 2, 1)]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), thorough("mixed", 2e-3)])
def test_chained_layers_are_right_on_any_threads(modelc, tmp_path, precision, tolerance):
    rng = np.random.default_rng(0)
    weights = {f"w{i}": np.float32(rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)) for i, shape in enumerate(SHAPES)}
    model = small_models.from_text(tmp_path / "m.onnx", LAYERS, b0=np.float32(rng.normal(0, 1, 37)), **weights)
    modelc.check("compile", model, tmp_path / "a.mdlc", "--precision", precision, "--dump", tmp_path)
    launches = json.loads((tmp_path / "manifest.json").read_text())["stages"][0]["launches"]
    assert sum(launch["bands"] is not None for launch in launches) >= 4

    x = np.float32(rng.standard_normal((1, 2, 3, 150, 67)))
    got = modelc.run(tmp_path / "a.mdlc", {"x": x}, threads=1)
    assert relative_error(got["y"][0], reference.Network(model)({"x": x[0]})["y"]) < tolerance
    for threads in (3, 24):  # the second leaves each too little to gain
        assert_same_bits(modelc.run(tmp_path / "a.mdlc", {"x": x}, threads=threads), got)
