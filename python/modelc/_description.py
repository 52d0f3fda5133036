import json
from typing import Any, TypedDict


class Metadata(TypedDict):
    """What one ONNX file says about itself, as in the forks' *_metadata.pkl."""

    model_checkpoint: str | None
    output_slices: dict[str, slice]
    input_shapes: dict[str, tuple[int, ...]]
    output_shapes: dict[str, tuple[int, ...]]


def parse_description(text: str) -> dict[str, Any]:
    """The object of `modelc inspect --json`, with a Metadata for each network."""
    description: dict[str, Any] = json.loads(text)
    description["metadata"] = {
        role: Metadata(
            model_checkpoint=network["model_checkpoint"],
            output_slices={name: slice(*bounds) for name, bounds in network["output_slices"].items()},
            input_shapes={name: tuple(shape) for name, shape in network["input_shapes"].items()},
            output_shapes={name: tuple(shape) for name, shape in network["output_shapes"].items()},
        )
        for role, network in description["metadata"].items()
    }
    return description
