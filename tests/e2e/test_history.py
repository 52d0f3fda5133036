"""The exact step that each row of history holds."""

import numpy as np
import pytest

import c_api
import reference
from checks import assert_same_bits
from echo_model import CAMERA, Echo, Expected, each_step, random_inputs
from onnx_builder import F16

LAYOUTS = [
    *(
        Echo(kind, skip, features)
        for kind in ("supercombo", "split")
        for skip in (1, 2, 4)
        for features in ((5, 12), (3, 4, 5))
    ),
    *(Echo("stateful", skip) for skip in (1, 2, 4)),
    Echo("multi_policy", 2),
    # openpilot's own lengths, with the frame skip left to the compiler.
    Echo("supercombo", None, (24, 16), desires=25, dtype=F16),
    Echo("supercombo", None, (99, 8), desires=100, dtype=F16),
    Echo("supercombo", None, (32, 2, 8), desires=33),
    Echo("split", None, (25, 16), desires=25, dtype=F16),
    Echo("stateful", None, (24, 16), desires=25),
    # The shortest rings, and more frames than two.
    Echo("supercombo", 1, (1, 3), desires=1, frames=1),
    Echo("split", 3, (1, 3), desires=1, frames=1),
    Echo("split", 3, frames=3),
]
CALLED_APART = [Echo("supercombo", 2), Echo("split", 2), Echo("multi_policy", 2)]


def label(layout):
    return f"{layout.kind}-skip{layout.skip}-{'x'.join(map(str, layout.features))}-{layout.frames}frames"


def mode_flags(mode):
    return ["--image-history-pipeline", mode] if mode == "warp" else []


@pytest.mark.parametrize("layout", LAYOUTS, ids=label)
def test_whole_steps(modelc, echo, compiled, layout):
    inputs = random_inputs(layout.steps)
    want = reference.run(Expected(layout).step, inputs)
    assert_same_bits(echo(layout).reference(inputs, CAMERA), want)
    assert_same_bits(modelc.run(compiled(echo(layout)), inputs, CAMERA), want)


@pytest.mark.parametrize("layout", CALLED_APART, ids=label)
def test_whole_steps_are_the_same_in_warp_mode(modelc, echo, compiled, layout):
    inputs = random_inputs(layout.steps)
    got = modelc.run(compiled(echo(layout), *mode_flags("warp")), inputs, CAMERA)
    assert_same_bits(got, reference.run(Expected(layout).step, inputs))


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS[:6] if layout.kind == "supercombo"], ids=label)
def test_prev_feat_replaces_the_last_hidden_state(modelc, echo, compiled, layout):
    inputs = random_inputs(layout.steps)
    shape = modelc.inspect(compiled(echo(layout)))["inputs"]["prev_feat"]["shape"]
    inputs["prev_feat"] = np.float32(np.random.default_rng(1).integers(-900, 0, (layout.steps, *shape)))
    want = reference.run(Expected(layout).step, inputs)
    assert_same_bits(echo(layout).reference(inputs, CAMERA), want)
    assert_same_bits(modelc.run(compiled(echo(layout)), inputs, CAMERA), want)


@pytest.mark.parametrize(
    ("layout", "mode"),
    [*((layout, mode) for layout in CALLED_APART for mode in ("policy", "warp")), (Echo("stateful", 2), "policy")],
    ids=lambda value: value if isinstance(value, str) else label(value),
)
def test_any_order_of_calls(library, echo, compiled, layout, mode):
    """Warps alone, policies alone, supplied images, resets, and prev_feat given at some steps only."""
    rng, expected = np.random.default_rng(2), Expected(layout, mode)
    calls = ["policy", *rng.choice(["step", "warp", "policy", "supply"], 299, p=[0.4, 0.25, 0.25, 0.1])]
    for index in (97, 150, 153):  # at different positions of the rings
        calls[index : index + 2] = ["reset", "policy"]
    with c_api.Model(library, compiled(echo(layout), *mode_flags(mode)), CAMERA) as model:
        for call, values in zip(calls, each_step(random_inputs(len(calls)))):
            if layout.kind == "supercombo" and rng.random() < 0.3:
                values["prev_feat"] = np.float32(rng.integers(-900, 0, layout.row))
            images = rng.integers(0, 256, expected.warped.shape, np.uint8)
            name, *arguments = {"reset": ["reset"], "supply": ["supply_warped", images]}.get(call, [call, values])
            got, want = (getattr(side, name)(*arguments) for side in (model, expected))
            assert_same_bits(got or {}, want or {})
            np.testing.assert_array_equal(model.warped, expected.warped)


@pytest.mark.parametrize(("mode", "older"), [("warp", 1), ("policy", 0)])
def test_warp_alone_advances_the_images_only_in_warp_mode(library, echo, compiled, mode, older):
    """Step, warp, step at skip 1: the older image is the warp's in one mode, and the first step's in the other."""
    layout = Echo("split", 1)
    steps, warped = each_step(random_inputs(3)), []
    with c_api.Model(library, compiled(echo(layout), *mode_flags(mode)), CAMERA) as model:
        for call, values in zip((model.step, model.warp, model.step), steps):
            outputs = call(values)
            warped.append(model.warped[0].ravel())
    np.testing.assert_array_equal(outputs["vision"][0, : 2 * warped[0].size], np.append(warped[older], warped[2]))
    np.testing.assert_array_equal(
        outputs["policy"][0, :24].reshape(3, 8), [[0] * 8, *(steps[i]["desire"] for i in (0, 2))]
    )
