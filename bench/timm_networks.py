#!/usr/bin/env python3
"""Time networks from timm on an NVIDIA GPU at fp16: modelc on their ONNX export, beside torch.compile as a CUDA graph.

Weights are seeded and random, and the batch is one image that is already on the GPU. Errors are against PyTorch in
float32. Each network is prepared in a process of its own, and only one process at a time is timed.
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from threading import Barrier, Lock
from typing import Any

import timm
import torch

from compare import relative_error
from modelc_cli import Modelc, add_modelc_arguments
from torch_peer import capture, median_seconds

NETWORKS = (
    "resnet50",
    "mobilenetv3_large_100",
    "efficientnet_b0",
    "regnety_016",
    "convnext_tiny",
    "swin_tiny_patch4_window7_224",
    "vit_base_patch16_224",
)


def untrained(name: str) -> Any:
    """With values of a trained network's size: no branch is scaled to nothing, and batch norms know their inputs."""
    torch.manual_seed(0)
    network = timm.create_model(name)
    for key, values in network.named_parameters():
        if key.endswith(("weight", "gamma")) and values.abs().max() < 1e-3:
            values.fill_(0.2)
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], network)
    return network.eval()


def compare(modelc: Modelc, mode: str, all_prepared: Barrier, gpu: Lock, name: str) -> str:
    """A row of the table."""
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    network, image = untrained(name), torch.randn(1, 3, 224, 224)
    want = network(image).numpy()
    with tempfile.TemporaryDirectory() as folder:
        model, artifact = Path(folder, "model.onnx"), Path(folder, "model.mdlc")
        try:
            torch.onnx.export(network, (image,), model, input_names=["x"], output_names=["y"], verbose=False)
            half = {"device": "cuda", "dtype": torch.float16, "memory_format": torch.channels_last}
            network, on_gpu = network.to(**half), image.to(**half)
            with gpu:  # cuDNN times its algorithms now
                network(on_gpu)
            modelc.check("compile", model, artifact, "--target", "cuda", "--precision", "fp16")
            graph, output = capture(torch.compile(network, mode=mode, fullgraph=True), [on_gpu])
            got = modelc.run(artifact, {"x": image.numpy()[None]})["y"][0]
        finally:
            all_prepared.wait()
        with gpu:
            peer = 1e3 * median_seconds(graph.replay)
            own = modelc.bench(artifact, "--steps", 300)["network_ms"]["p50"]
    peer_error, error = (relative_error(result, want) for result in (output.float().cpu().numpy(), got))
    return f"| {name} | {peer:.3f} | {own:.3f} | {peer / own:.2f} | {peer_error:.1e} | {error:.1e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_modelc_arguments(parser)
    parser.add_argument("--networks", nargs="+", default=NETWORKS, help="names in timm, for images of 224x224")
    parser.add_argument("--mode", default="default", help="of torch.compile")
    args = parser.parse_args()
    modelc, count = Modelc(args.modelc.resolve(), args.compile_flags), len(args.networks)
    print("| network | torch.compile ms | network_ms | ratio | its error | modelc's error |\n" + "|---" * 6 + "|")
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(count, context) as pool:
        for row in pool.map(partial(compare, modelc, args.mode, manager.Barrier(count), manager.Lock()), args.networks):
            print(row, flush=True)


if __name__ == "__main__":
    main()
