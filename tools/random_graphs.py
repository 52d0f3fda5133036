#!/usr/bin/env python3
"""Compiles and runs seeded random graphs, and compares every output with ONNX Runtime's.

Graph number N depends only on N, so `--seed N --count 1` repeats it. A graph that fails, or is refused, is cut down
to the fewest nodes that still do, printed and saved with its inputs. The exit status is then 1.
"""

import argparse
import functools
import os
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import onnx

from modelc_cli import DEFAULT_BINARY, Modelc, add_modelc_arguments
from outcomes import Verdict, difference, execute
from random_layers import LAYERS
from random_model import TOLERANCE, RandomModel, RejectedError, magnitude
from random_operators import OPERATORS
from reference import save


def generate(seed: int) -> tuple[RandomModel, list[str]]:
    """A model, and its outputs: the values that nothing reads, and a few that something does."""
    m = RandomModel(seed)
    steps, layer_share = m.between(1, 14), m.choice(0.0, 0.3, 0.5, 0.9)
    results: list[str] = []
    while len(results) < steps:
        pool, nodes = len(m.pool), len(m.nodes)
        try:
            m.pool.append(m.choice(*(LAYERS if m.chance(layer_share) else OPERATORS))(m))
            results.append(m.pool[-1].name)
        except RejectedError:
            del m.pool[pool:], m.nodes[nodes:]
    read = {name for node in m.nodes for name in node.input}
    computed = {name for node in m.nodes for name in node.output}
    names = dict.fromkeys(value.name for value in m.pool if value.name in computed)
    return m, [name for name in names if name not in read or m.chance(0.1)]


def fault(modelc: Modelc, m: RandomModel, outputs: Sequence[str], without: Sequence[str] = ()) -> str:
    model, inputs = m.extract(outputs, without)
    outcome = execute(modelc, model, inputs, {})
    if outcome.verdict != Verdict.PASSED:
        return f"{outcome.verdict.value}: {outcome.detail}"
    for name in outputs:
        want = m.values[name].array
        tolerance = TOLERANCE * magnitude(want) if want.dtype.kind == "f" else 0
        if wrong := difference(outcome.outputs, {name: want}, 0, tolerance):
            return f"wrong: {wrong}"
    return ""


def shrink(modelc: Modelc, m: RandomModel, outputs: list[str]) -> tuple[list[str], list[str]]:
    """Fewer outputs, and the nodes to replace by inputs, with which the model still fails."""
    for name in list(outputs):
        if len(outputs) > 1 and fault(modelc, m, fewer := [other for other in outputs if other != name]):
            outputs = fewer

    def nodes(without: Sequence[str] = ()) -> list[onnx.NodeProto]:
        return list(m.extract(outputs, without)[0].graph.node)

    earlier = ([node.output[0]] for node in nodes())
    outputs = next((candidate for candidate in earlier if fault(modelc, m, candidate)), outputs)
    without: list[str] = []
    for node in reversed(nodes()):
        is_optional = node in nodes(without) and not set(node.output) & set(outputs)
        if is_optional and fault(modelc, m, outputs, [*without, node.name]):
            without.append(node.name)
    return outputs, without


def describe(model: onnx.ModelProto) -> str:
    """As text, without the weights."""
    brief = onnx.ModelProto()
    brief.CopyFrom(model)
    for tensor in brief.graph.initializer:
        if len(tensor.raw_data) > 64:
            tensor.ClearField("raw_data")
    return onnx.printer.to_text(brief)


def check(modelc: Modelc, keep: Path, seed: int) -> str:
    """A report if graph `seed` fails."""
    m, outputs = generate(seed)
    first_fault = fault(modelc, m, outputs)
    if not first_fault:
        return ""
    outputs, without = shrink(modelc, m, outputs)
    model, inputs = m.extract(outputs, without)
    folder = keep / str(seed)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    save(folder / "inputs.npz", {name: array[None] for name, array in inputs.items()})
    save(folder / "want.npz", {name: m.values[name].array[None] for name in outputs})
    commands = (
        modelc.command("compile", folder / "model.onnx", folder / "model.mdlc"),
        modelc.command(
            "run", folder / "model.mdlc", "--inputs", folder / "inputs.npz", "--outputs", folder / "got.npz"
        ),
        [str(Path(__file__).with_name("compare.py")), f"{folder}/got.npz", f"{folder}/want.npz", str(TOLERANCE)],
    )
    smallest_fault = fault(modelc, m, outputs, without) or f"only sometimes: {first_fault}"
    return "\n".join([f"graph {seed}: {smallest_fault}", describe(model), *map(shlex.join, commands), ""])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_modelc_arguments(parser)
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="the first graph's number")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--keep", type=Path, default=DEFAULT_BINARY.parent / "random_graphs", help="where failures go")
    options = parser.parse_args()

    modelc, failures = Modelc(options.modelc.resolve(), options.compile_flags), 0
    seeds = range(options.seed, options.seed + options.count)
    with ProcessPoolExecutor(options.jobs) as pool:
        for report in filter(None, pool.map(functools.partial(check, modelc, options.keep), seeds)):
            failures += 1
            print(report, flush=True)
    print(f"{options.count - failures} of {options.count} random graphs from number {options.seed} match ONNX Runtime")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
