#!/usr/bin/env python3
"""Run the fuzzers that `make fuzz` has built. Corpora, logs and any failing inputs stay in the build folder."""

import argparse
import base64
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FUZZERS = sorted(path.stem for path in (ROOT / "tests/fuzz").glob("*.cpp"))


def write_seeds(name: str, corpus: Path) -> None:
    """Those that can be made; the others are in tests/fuzz/seeds."""
    if name == "onnx_model":
        subprocess.run([sys.executable, ROOT / "tools/node_tests.py", "--export", corpus], check=True)
    elif name == "output_slices":
        slices = {"plan": slice(0, 990), "hidden_state": slice(1064, -1), "pad": slice(-2, None)}
        for protocol in range(2, 6):
            (corpus / f"protocol{protocol}").write_bytes(pickle.dumps(slices, protocol))
        (corpus / "base64").write_bytes(base64.encodebytes(pickle.dumps(slices, 4)))


def fuzz(name: str, folder: Path, seconds: int) -> bool:
    corpus, seeds, log = folder / f"{name}.corpus", ROOT / "tests/fuzz/seeds" / name, folder / f"{name}.log"
    if not corpus.exists():
        corpus.mkdir()
        write_seeds(name, corpus)
    limits = [f"-max_total_time={seconds}", "-max_len=65536", "-timeout=20", f"-artifact_prefix={folder}/{name}."]
    with log.open("wb") as output:
        command = [str(folder / name), *limits, str(corpus), *([str(seeds)] if seeds.exists() else [])]
        passed = subprocess.run(command, stdout=output, stderr=output).returncode == 0
    ending = log.read_text(errors="replace").splitlines()[-1]
    print(f"{name}: {ending}" if passed else f"{name}: FAILED, see {log}", flush=True)
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FUZZERS, default=FUZZERS)
    parser.add_argument("--folder", type=Path, default=ROOT / "build-fuzz/fuzz")
    parser.add_argument("--seconds", type=int, default=600, help="for each")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    with ThreadPoolExecutor(args.jobs) as pool:
        results = list(pool.map(lambda name: fuzz(name, args.folder, args.seconds), args.only))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
