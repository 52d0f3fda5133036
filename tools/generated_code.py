"""Records what one build of modelc generates for a model, as hashes that leave out what cannot change its meaning."""

import hashlib
import json
import os
import re
import struct
import subprocess
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

DEPTHS = ("source", "machine-code")

# What stands in for the toolchains at the first depth, where nearly all the time would be theirs.
EMPTY_C_COMPILER = '#!/bin/sh\nwhile [ "$1" != -o ]; do shift; done\necho > "$2"\n'
EMPTY_NVRTC = """
int nvrtcVersion(int* major, int* minor) { return *major = 12, *minor = 0, 0; }
int nvrtcGetNumSupportedArchs(int* count) { return *count = 4, 0; }
int nvrtcGetSupportedArchs(int* all) { return all[0] = 72, all[1] = 87, all[2] = 89, all[3] = 90, 0; }
int nvrtcCreateProgram(void) { return 0; }
int nvrtcCompileProgram(void) { return 0; }
int nvrtcDestroyProgram(void) { return 0; }
int nvrtcGetCUBINSize(void* program, long* size) { return *size = 0; }
int nvrtcGetPTXSize(void* program, long* size) { return *size = 0; }
"""

GENERATED_FUNCTION = re.compile(r"^\S*(?: .* )?\b[a-z]+_\d+\(.*\) \{$", re.MULTILINE)
LOCAL_NAME = re.compile(r"\b(v|at|early|lanes|picked|slot|taps)\d+\b")


@dataclass(frozen=True)
class Case:
    name: str
    flags: tuple[str, ...]
    tuning: str = ""  # the text of a tuning file


@dataclass
class Record:
    parts: dict[str, str]  # hashes, by what they are of
    candidates: str  # the dump's file of that name


def digest(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:16]


def kernels_of(source: str) -> str:
    """The generated functions without the prelude, each with its local names numbered in their order."""

    def renumbered(function: str) -> str:
        numbers: dict[str, int] = {}
        return LOCAL_NAME.sub(lambda name: f"{name[1]}{numbers.setdefault(name[0], len(numbers))}", function)

    return "\n\n".join(renumbered(part.strip()) for part in source.split("\n\n") if GENERATED_FUNCTION.search(part))


def machine_code_of(stage: dict[str, Any], code: bytes, folder: Path) -> str | bytes:
    if stage["target"] == "cuda":
        return code
    (path := folder / "code").write_bytes(code)
    if stage["target"] == "opencl":  # the artifact holds source, so this is what the driver's compiler would see
        text = subprocess.check_output(["cpp", "-P", "-x", "c", path], text=True)
        return " ".join(re.findall(r"\w+|\S", text))
    objdump = "aarch64-linux-gnu-objdump" if stage["architecture"] == "aarch64" else "objdump"
    text = subprocess.check_output([objdump, "-d", "--no-addresses", "--no-show-raw-insn", path], text=True)
    # Which file a function is built in, and so where it and its constants lie, follows the lengths of local names.
    text = re.sub(r"-?0x\w+\(%rip\).*|adrp.*|^\s*(\w+ )*nop.*\n|^\s*xchg +%ax,%ax\n", "", text, flags=re.MULTILINE)
    return "\n\n".join(sorted(function.strip() for function in text.split("\n\n") if function.startswith("<")))


def manifest_parts(manifest: dict[str, Any]) -> dict[str, str]:
    """All but the code, and what describes the compiler or holds results. docs/format.md has the keys."""
    hashes = {section["name"]: section["hash"] for section in manifest["sections"]}
    parts = {key: digest(json.dumps(value)) for key, value in manifest["interface"].items()}
    parts["buffers"] = digest(json.dumps(manifest["buffers"]))
    for stage in manifest["stages"]:
        layout = [stage.get(key) for key in ("features", "arena_bytes", "scratch_bytes", "launches", "images")]
        parts[f"{stage['name']} launches"] = digest(json.dumps(layout))
        parts |= {name: hashes[name] for name in (stage.get("weights_section"), stage.get("images_section")) if name}
    return parts


def artifact_parts(path: Path) -> dict[str, str]:
    with path.open("rb") as file:

        def read(offset: int, size: int) -> bytes:
            return os.pread(file.fileno(), size, offset)

        manifest = json.loads(read(*struct.unpack("<qq", read(16, 16))))
        places = {section["name"]: (section["offset"], section["bytes"]) for section in manifest["sections"]}
        stages = {stage["code_section"]: stage for stage in manifest["stages"] if stage["code_section"]}
        code = {name: machine_code_of(stage, read(*places[name]), path.parent) for name, stage in stages.items()}
    return manifest_parts(manifest) | {name: digest(content) for name, content in code.items()}


class Recorder:
    def __init__(self, program: Path, depth: str, folder: Path) -> None:
        self.program, self.depth = program, depth
        self.tools = folder / f"toolchains-{digest((EMPTY_C_COMPILER + EMPTY_NVRTC).encode())}"
        self.records = folder / "records" / f"{digest(program.read_bytes())}-{depth}"
        self.records.mkdir(parents=True, exist_ok=True)
        if not self.tools.exists():
            self.tools.mkdir()
            (self.tools / "cc").write_text(EMPTY_C_COMPILER)
            (self.tools / "cc").chmod(0o755)
            command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(self.tools / "libnvrtc.so.13")]
            subprocess.run(command, input=EMPTY_NVRTC, text=True, check=True)

    def compile(self, case: Case, folder: Path) -> subprocess.CompletedProcess[str]:
        """Leaves the dump, and at the second depth the artifact, in `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        is_plain = not case.flags[0].startswith("--")
        output = [case.flags[0], "artifact", *case.flags[1:]] if is_plain else [*case.flags, "--output", "artifact"]
        command, environment = [str(self.program), "compile", *output, "--dump", "."], dict(os.environ)
        if case.tuning:
            (folder / "artifact.tuning").write_text(case.tuning)
        if self.depth == "source":
            # The limit stops a compile right after it has generated everything.
            command += ["--max-kernels", "0", "--cc", str(self.tools / "cc")]
            environment["LD_LIBRARY_PATH"] = str(self.tools)
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    def record(self, case: Case) -> Record:
        path = self.records / digest(repr(case))
        if path.exists():
            return Record(**json.loads(path.read_text()))
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            result = self.compile(case, folder)
            sources = (file for file in folder.iterdir() if file.suffix in (".c", ".cu", ".cl"))
            parts = {file.name: digest(kernels_of(file.read_text())) for file in sources}
            if self.depth == "source" and (folder / "manifest.json").exists():
                parts |= manifest_parts(json.loads((folder / "manifest.json").read_text()))
            elif result.returncode == 0:
                parts |= artifact_parts(folder / "artifact") if self.depth == "machine-code" else {}
            elif "--max-kernels" not in result.stderr:
                parts["refusal"] = str(result.returncode)
            candidates = folder / "candidates"
            record = Record(parts, candidates.read_text() if candidates.exists() else "")
        path.write_text(json.dumps(asdict(record)))
        return record
