#!/usr/bin/env python3
"""Check every full-size stand-in against the reference, on both comma cameras. Prints a Markdown table."""

import argparse
import sys
import tempfile
from pathlib import Path

import model_sets
from model_sets import COMMA_CAMERAS, SETS
from modelc_cli import Modelc, add_modelc_arguments, size_text


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_modelc_arguments(parser)
    parser.add_argument("--models", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--folder", type=Path, default=Path("build/models"), help="where the stand-ins are kept")
    parser.add_argument("--tolerance", type=float, default=5e-4)
    parser.add_argument("--steps", type=int, default=140, help="enough for every ring to wrap")
    parser.add_argument("--big-steps", type=int, default=40, help="enough to fill the nine rows that it reads")
    args = parser.parse_args()

    modelc, worst = Modelc(args.modelc, args.compile_flags), 0.0
    print("| stand-in | camera | steps | worst relative error | where |\n|---|---|---:|---:|---|")
    for name in args.models:
        models = model_sets.stand_ins(args.folder, name)
        steps = args.big_steps if name.startswith("big") else args.steps
        with tempfile.TemporaryDirectory() as folder:
            artifact = Path(folder, "model.mdlc")
            cameras = map(size_text, COMMA_CAMERAS)
            modelc.check("compile", *models.flags(), "--camera-resolutions", *cameras, "--output", artifact)
            for camera in COMMA_CAMERAS:
                inputs = models.inputs(steps, camera)
                error, where = models.error(modelc.run(artifact, inputs, camera), models.reference(inputs, camera))
                print(f"| {name} | {size_text(camera)} | {steps} | {error:.1e} | {where} |", flush=True)
                worst = max(worst, error)
    passed = worst <= args.tolerance
    print(f"\n{'passed' if passed else 'FAILED'}: the worst error is {worst:.1e} and the limit {args.tolerance:.0e}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
