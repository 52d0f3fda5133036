#!/usr/bin/env python3
"""Estimate the cycles of a model's networks on one Cortex-A76, at fp32 and at mixed. No Arm processor is used.

qemu counts how often each run of instructions between two branches is executed, and llvm-mca gives its cycles in a
loop. That leaves out cache misses, mispredicted branches and the warp. The core is LLVM's Neoverse N1, which is the
A76 for servers: by its own name the A76 gets the model of the older A57.
"""

import argparse
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import model_sets
from amd_counts import manifest_of, section_of
from modelc_cli import Modelc, add_modelc_arguments

ITERATIONS = 20
FEWEST_RUNS = 10  # rarer blocks take no time to speak of, and llvm-mca lacks some instructions of the C library's start

# The networks' kernels do the same work whatever the numbers are, so all memory is zeros. It is never all touched.
DRIVER = """
#include <sys/mman.h>
char* zeros(void) {{ return mmap(0, 1L << 32, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON | MAP_NORESERVE, -1, 0); }}
int main(void) {{
  char* memory[{memories}];
  for (int i = 0; i < {memories}; ++i) memory[i] = zeros();
  {calls}
}}
"""
CALL = "void {symbol}(void**, int, int, void*); {symbol}((void*[]){{{pointers}}}, 0, {tasks}, memory[0]);"


def build_driver(artifact: Path, folder: Path) -> Path:
    stage = manifest_of(artifact)["stages"][-1]
    (folder / "kernels.so").write_bytes(section_of(artifact, stage["code_section"]))
    memories, calls = {("scratch", ""): 0}, []
    for launch in stage["launches"]:
        pointers = [
            f"memory[{memories.setdefault((each['space'], each['buffer']), len(memories))}] + {each['offset']}"
            for each in launch["arguments"]
        ]
        calls.append(CALL.format(pointers=", ".join(pointers), **launch))
    source = DRIVER.format(memories=len(memories), calls="\n  ".join(calls))
    build = ["aarch64-linux-gnu-gcc", "-xc", "-", "-xnone", folder / "kernels.so", "-lm", "-o", folder / "driver"]
    subprocess.run(list(map(str, build)), input=source, text=True, check=True)
    return folder / "driver"


def count_blocks(driver: Path) -> Counter[tuple[str, ...]]:
    """Each block is its instructions in hexadecimal."""
    qemu = ["qemu-aarch64", "-cpu", "cortex-a76", "-L", "/usr/aarch64-linux-gnu", "-d", "in_asm,exec,nochain", driver]
    blocks: dict[str, list[str]] = {}  # by the address of qemu's translation
    runs: Counter[str] = Counter()
    words: list[str] = []
    with subprocess.Popen(list(map(str, qemu)), stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr or ():
            if line.startswith("Trace"):
                runs[address := line.split(None, 3)[2]] += 1
                if words:
                    blocks[address], words = words, []
            elif line.startswith("0x"):
                words.append(line.split()[1])
    if process.returncode != 0:
        raise SystemExit(f"the kernels ended with status {process.returncode} under qemu")
    counts: Counter[tuple[str, ...]] = Counter()
    for address, count in runs.items():
        counts[tuple(blocks[address])] += count
    return counts


def llvm_tool(tool: str, flags: list[str], text: str) -> str:
    command = [f"llvm-{tool}-19", "-mcpu=neoverse-n1", *flags]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def total_cycles(counts: Counter[tuple[str, ...]]) -> float:
    counts = Counter({block: count for block, count in counts.items() if count >= FEWEST_RUNS})
    words = sorted({word for block in counts for word in block})
    encoded = "\n".join(" ".join(map(hex, bytes.fromhex(word)[::-1])) for word in words)
    listing = llvm_tool("mc", ["--disassemble", "-triple=aarch64"], encoded).splitlines()[1:]
    # llvm-mca would give a call a latency of 100 cycles.
    text = {word: re.sub(r"^\tbl", "\tb", line) for word, line in zip(words, listing, strict=True)}
    regions = "".join(
        "\n".join(("# LLVM-MCA-BEGIN", *map(text.__getitem__, block), "# LLVM-MCA-END\n")) for block in counts
    )
    flags = ["-mtriple=aarch64", f"-iterations={ITERATIONS}", "-all-views=false", "-summary-view"]
    cycles = re.findall(r"Total Cycles: +(\d+)", llvm_tool("mca", flags, regions))
    return sum(int(each) / ITERATIONS * count for each, count in zip(cycles, counts.values(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_modelc_arguments(parser)
    parser.add_argument(
        "--models", nargs="+", choices=model_sets.SETS, default=["driving_supercombo", "dmonitoring_model"]
    )
    parser.add_argument("--folder", type=Path, default=Path("build/models"), help="where the stand-ins are kept")
    args = parser.parse_args()

    modelc = Modelc(args.modelc, ["--cpu", "armv8.2-a", *args.compile_flags])
    print("| stand-in | millions of cycles at fp32 | at mixed | ratio |\n|---|---:|---:|---:|")
    for name in args.models:
        cycles = []
        for precision in ("fp32", "mixed"):
            with tempfile.TemporaryDirectory() as scratch:
                artifact, models = Path(scratch, "model.mdlc"), model_sets.stand_ins(args.folder, name)
                modelc.check("compile", *models.flags(), "--precision", precision, "--output", artifact)
                cycles.append(total_cycles(count_blocks(build_driver(artifact, Path(scratch)))))
        print(f"| {name} | {cycles[0] / 1e6:.1f} | {cycles[1] / 1e6:.1f} | {cycles[0] / cycles[1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
