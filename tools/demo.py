#!/usr/bin/env python3
"""Compile a driving model, run a short drive, and print the latency and the error against ONNX Runtime.

Without --models it uses a stand-in: the real model's layers with random weights.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import model_sets
from model_sets import ModelSet
from modelc_cli import Modelc, ModelcError, add_modelc_arguments, size_text

CAMERA = model_sets.COMMA_CAMERAS[0]
TOLERANCE = 5e-4


def demonstrate(modelc: Modelc, models: ModelSet, artifact: Path, steps: int) -> bool:
    print(f"\n{models.name}: compiling {', '.join(path.name for path in models.files.values())}", flush=True)
    subprocess.run(modelc.command("compile", *models.file_flags(), "--output", artifact), check=True)
    times = modelc.bench(artifact, "--camera", size_text(CAMERA), "--steps", 5 * steps)["step_ms"]
    with tempfile.TemporaryDirectory() as folder:
        models = models.unchunked(Path(folder))
        inputs = models.inputs(steps, CAMERA)
        error, where = models.error(modelc.run(artifact, inputs, CAMERA), models.reference(inputs, CAMERA))
    print(f"  artifact  {artifact}")
    print(f"  latency   {times['p50']:.2f} ms a step, p99 {times['p99']:.2f} ms (20 Hz allows 50 ms)")
    print(f"  error     {error:.1e} against ONNX Runtime over {steps} steps, at worst ({where}); limit {TOLERANCE:.0e}")
    return error <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_modelc_arguments(parser)
    parser.add_argument("--models", type=Path, help="a folder of openpilot's ONNX files, chunked or not")
    parser.add_argument("--output", type=Path, default=Path("build/models"), help="for the stand-in and the artifacts")
    parser.add_argument("--steps", type=int, default=40)
    args = parser.parse_args()

    args.output.mkdir(parents=True, exist_ok=True)
    if args.models:
        # Widened to float32 for ONNX Runtime, the largest big model passes protobuf's limit of 2 GB.
        candidates = [model_sets.in_folder(args.models, name) for name in model_sets.SETS if not name.startswith("big")]
        found = [models for models in candidates if model_sets.is_present(models)]
        if not found:
            wanted = "; ".join(" with ".join(path.name for path in models.files.values()) for models in candidates)
            sys.exit(f"{args.models} holds none of: {wanted}")
    else:
        print("Using a stand-in for driving_supercombo.onnx: the same layers, with random weights.")
        found = [model_sets.stand_ins(args.output, "driving_supercombo")]

    modelc, failed = Modelc(args.modelc, args.compile_flags), []
    for models in found:
        try:
            if not demonstrate(modelc, models, args.output / f"{models.name}.mdlc", args.steps):
                failed.append(models.name)
        except (ModelcError, subprocess.CalledProcessError) as error:
            if isinstance(error, ModelcError):  # a compile has already said why
                print(error, file=sys.stderr)
            failed.append(models.name)
    if failed:
        print(f"failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
