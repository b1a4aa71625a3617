"""A user's program, which upscales an image with stable-diffusion-cpp-python and an ESRGAN of seeded weights.

usage: upscale.py [--enable] [--direct] PIXELS.npy
The first run writes the pixels, and later ones must agree with them.
"""

import importlib
import json
import struct
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from stable_diffusion_cpp import StableDiffusion

WIDTH, GROWTH = 64, 32
# The channels that each convolution gives and takes.
LAYERS = {
    "conv_first": (WIDTH, 3),
    **{
        f"body.0.rdb{block}.conv{i + 1}": (GROWTH if i < 4 else WIDTH, WIDTH + i * GROWTH)
        for block in (1, 2, 3)
        for i in range(5)
    },
    **{f"conv_{name}": (WIDTH, WIDTH) for name in ("body", "up1", "hr")},
    "conv_last": (3, WIDTH),
}


def write_model(path: Path, random: np.random.Generator) -> None:
    """The last bias centres the pixels, so that few are clamped."""
    header, data = {}, b""
    for layer, (gives, takes) in LAYERS.items():
        weight = random.normal(0, (9 * takes) ** -0.5, (gives, takes, 3, 3))
        bias = np.full(gives, 0.5) if layer == "conv_last" else random.normal(0, 0.1, gives)
        for name, values in (("weight", weight), ("bias", bias)):
            span = [len(data), len(data) + 4 * values.size]
            header[f"{layer}.{name}"] = {"dtype": "F32", "shape": values.shape, "data_offsets": span}
            data += values.astype("<f4").tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def main(record: Path, flags: list[str]) -> bool:
    if "--enable" in flags:
        print(importlib.import_module("ggml_sinter").enable())
    random, model = np.random.default_rng(1), record.with_suffix(".safetensors")
    write_model(model, random)
    image = Image.fromarray(random.integers(0, 256, (16, 24, 3), np.uint8))
    upscaler = StableDiffusion(upscaler_path=str(model), n_threads=1, diffusion_conv_direct="--direct" in flags)
    pixels = np.asarray(upscaler.upscale(image, 2)[0], int)
    if not record.exists():
        np.save(record, pixels)
    difference = np.abs(pixels - np.load(record)).max()
    print(f"pixels {pixels.shape} deviate by {pixels.std():.1f}, and differ by at most {difference}")
    return bool(pixels.std() > 20 and difference <= 1)


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[-1]), sys.argv[1:-1]))
