import glob
from pathlib import Path


def content_files(path: Path) -> list[Path]:
    """The files that hold `path`, which may be in openpilot's chunks. None at all if it is absent."""
    manifest = Path(f"{path}.chunkmanifest")
    if not manifest.is_file():
        return [path] if path.is_file() else sorted(path.parent.glob(f"{glob.escape(path.name)}.chunk[0-9][0-9]"))
    chunks = sorted(path.parent.glob(f"{glob.escape(path.name)}.chunk[0-9]*of*[0-9]"))
    return [manifest, *chunks]
