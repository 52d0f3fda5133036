"""Compiles openpilot's ONNX models ahead of time, and runs them. See docs/python.md."""

from . import _core
from ._arrays import Frame, Port
from ._description import Metadata
from ._errors import Error, InvalidArgument, NonFiniteOutput
from ._model import Model, load
from ._program import compile, compile_warp, inspect

__version__ = _core.version()

__all__ = [
    "Error",
    "Frame",
    "InvalidArgument",
    "Metadata",
    "Model",
    "NonFiniteOutput",
    "Port",
    "compile",
    "compile_warp",
    "inspect",
    "load",
]
