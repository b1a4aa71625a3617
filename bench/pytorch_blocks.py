#!/usr/bin/env python3
"""Time PyTorch's twins of the diffusion blocks in `sinter bench --full`, eager and compiled.

On a GPU each is all F16, with channels last, and is replayed as a CUDA graph. Each is first checked against its own F32
result. It prints a Markdown table of median milliseconds.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import torch  # type: ignore[import-not-found, unused-ignore]
from torch.nn import functional  # type: ignore[import-not-found, unused-ignore]

Block = Callable[[torch.Tensor], torch.Tensor]
GROUPS = 32
SAMPLES = 21
MOST_ERROR = 5e-3


def weights(like: torch.Tensor, *shape: int) -> torch.Tensor:
    """Values that keep a product's result as large as its input."""
    values = torch.randn(shape)
    return (values / values[0].numel() ** 0.5).to(like)


def res_block(x: torch.Tensor) -> Block:
    channels = x.shape[1]
    kernels = [weights(x, channels, channels, 3, 3).to(memory_format=torch.channels_last) for _ in range(2)]
    vectors = weights(x, 2, 3, channels) + 1

    def run(x: torch.Tensor) -> torch.Tensor:
        y = x
        for kernel, (gain, shift, bias) in zip(kernels, vectors, strict=True):
            y = functional.silu(functional.group_norm(y, GROUPS, gain, shift, 1e-6))
            y = functional.conv2d(y, kernel, bias, padding=1)
        return x + y

    return run


def transformer(x: torch.Tensor, heads: int) -> Block:
    width = x.shape[-1]
    shapes = [(width, width)] * 4 + [(4 * width, width), (width, 4 * width)]
    q, k, v, out, up, down = [(weights(x, *shape), weights(x, shape[0])) for shape in shapes]
    norms = weights(x, 2, 2, width) + 1

    def run(x: torch.Tensor) -> torch.Tensor:
        y = functional.layer_norm(x, (width,), norms[0, 0], norms[0, 1])
        split = [functional.linear(y, *layer).unflatten(-1, (heads, -1)).transpose(1, 2) for layer in (q, k, v)]
        y = functional.scaled_dot_product_attention(split[0], split[1], split[2])
        x = x + functional.linear(y.transpose(1, 2).flatten(2), *out)
        y = functional.linear(functional.layer_norm(x, (width,), norms[1, 0], norms[1, 1]), *up)
        return x + functional.linear(functional.gelu(y, approximate="tanh"), *down)

    return run


def build(shape: tuple[int, ...], heads: int, device: str, dtype: torch.dtype) -> tuple[Block, torch.Tensor]:
    torch.manual_seed(1)
    x = torch.randn(shape).to(device, dtype)
    return (transformer(x, heads), x) if heads else (res_block(x), x.to(memory_format=torch.channels_last))


def milliseconds(block: Block, x: torch.Tensor) -> float:
    def run() -> None:
        block(x)

    start = run
    if x.is_cuda:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        start = graph.replay
    batch = 10 if x.is_cuda else 1
    samples = []
    for _ in range(SAMPLES):
        begun = time.perf_counter()
        for _ in range(batch):
            start()
        if x.is_cuda:
            torch.cuda.synchronize()
        samples.append((time.perf_counter() - begun) * 1e3 / batch)
    return statistics.median(samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true", help="shapes small enough to try on a CPU")
    parser.add_argument("--eager-only", action="store_true")
    options = parser.parse_args()
    cases = {
        "VAE_RES": ((1, 128, 512, 512), 0),
        "UNET_RES": ((1, 320, 64, 64), 0),
        "UNET_TRANSFORMER": ((1, 4096, 320), 8),
        "DIT": ((1, 4352, 3072), 24),
    }
    dtype = torch.float32 if options.device == "cpu" else torch.float16
    print(f"PyTorch {torch.__version__} on {options.device}\n\n| block | shape | eager ms | compiled ms |")
    print("|---|---|--:|--:|")
    for name, (shape, heads) in cases.items():
        if options.tiny:
            shape = (1, 16, 8 * heads) if heads else (1, 2 * GROUPS, 8, 8)
        exact_block, x = build(shape, heads, options.device, torch.float32)
        exact = exact_block(x)
        block, x = build(shape, heads, options.device, dtype)
        cells = ["-", "-"]
        for column in range(1 if options.eager_only else 2):
            variant = torch.compile(block, dynamic=False) if column else block
            error = float((variant(x).float() - exact).square().sum() / exact.square().sum())
            if not error <= MOST_ERROR:
                sys.exit(f"{name} has error {error:.3g} against F32")
            cells[column] = f"{milliseconds(variant, x):.3f}"
        print(f"| {name} | {list(shape)} | {cells[0]} | {cells[1]} |", flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main()
