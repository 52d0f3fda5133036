"""Stands in for camerad: a real VisionIPC server under a name of its own, with examples/modeld.py as its client."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgq.visionipc import VisionIpcServer

from reference import Size, nv12_layout

ROAD, WIDE = 0, 2
DAEMON = Path(__file__).resolve().parent.parent / "examples" / "modeld.py"


@contextmanager
def serve(camera: Size, streams: Sequence[int] = (ROAD, WIDE)) -> Iterator[Any]:
    """The server "camerad", with rings in a comma device's layout. Only this process and its children can see it."""
    prefix = f"modelc{uuid.uuid4().hex[:12]}"
    os.environ["OPENPILOT_PREFIX"] = prefix
    queues = Path("/dev/shm", f"msgq_{prefix}")
    queues.mkdir()
    try:
        server = VisionIpcServer("camerad")
        stride, uv_offset, size = nv12_layout(*camera)
        for stream in streams:
            server.create_buffers_with_sizes(stream, 18, *camera, size, stride, uv_offset)
        server.start_listener()
        yield server
    finally:
        del os.environ["OPENPILOT_PREFIX"]
        shutil.rmtree(queues)
        Path("/tmp", f"{prefix}_visionipc_camerad").unlink(missing_ok=True)


class Daemon:
    """Returns from construction when the daemon waits for its first frame."""

    def __init__(self, *arguments: object) -> None:
        command = [sys.executable, str(DAEMON), *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert self.process.stdout and self.process.stderr
        self.lines: Iterator[dict[str, Any]] = map(json.loads, self.process.stdout)
        self.messages = ""
        for line in self.process.stderr:
            if line == "modeld: ready\n":
                return
            self.messages += line
        raise RuntimeError(f"the daemon did not start: {self.messages}")

    def wait(self) -> int:
        assert self.process.stderr
        self.messages += self.process.stderr.read()
        return self.process.wait()

    def __enter__(self) -> "Daemon":
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.wait()
