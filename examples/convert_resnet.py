"""Download one of timm's plain ImageNet ResNets, and write it as a GGUF for classify.c.

usage: convert_resnet.py timm/resnet18.a1_in1k OUT.gguf
needs: pip install gguf huggingface_hub
"""

import json
import re
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

CLASS_NAMES = "microsoft/resnet-50"  # timm's models do not carry ImageNet's names, and this one's settings do
NORM_EPSILON = 1e-5
Weights = dict[str, NDArray[np.float32]]


def download(model: str, name: str) -> bytes:
    return Path(hf_hub_download(model, name)).read_bytes()


def parse_safetensors(file: bytes) -> Weights:
    data = 8 + int.from_bytes(file[:8], "little")
    return {
        name: np.frombuffer(file, "<f4", np.prod(t["shape"]), data + t["data_offsets"][0]).reshape(t["shape"])
        for name, t in json.loads(file[8:data]).items()
        if t.get("dtype") == "F32"
    }


def fold_norms(weights: Weights) -> Weights:
    """At inference a batch norm scales and shifts each channel, which the convolution before it can do."""
    folded = {name: weights[name] for name in ("fc.weight", "fc.bias")}
    for layer in (name.removesuffix(".weight") for name, values in weights.items() if values.ndim == 4):
        norm = layer.replace("conv", "bn").replace("downsample.0", "downsample.1")
        scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + NORM_EPSILON)
        folded[f"{layer}.weight"] = weights[f"{layer}.weight"] * scale.reshape(-1, 1, 1, 1)
        folded[f"{layer}.bias"] = (weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * scale).reshape(-1, 1, 1)
    return folded


def convert(model: str, out: Path) -> None:
    config = json.loads(download(model, "config.json"))
    if not re.fullmatch(r"resnet\d+", config.get("architecture", "")) or config["num_classes"] != 1000:
        sys.exit(f"{model} is not one of timm's plain ResNets for ImageNet's 1,000 classes")
    images = config["pretrained_cfg"]
    names = json.loads(download(CLASS_NAMES, "config.json"))["id2label"]
    writer = gguf.GGUFWriter(out, "resnet")
    writer.add_uint32("resnet.image_size", images["input_size"][1])
    writer.add_uint32("resnet.shorter_side", int(images["input_size"][1] / images["crop_pct"]))
    writer.add_array("resnet.classes", [names[str(i)] for i in range(len(names))])
    for part in ("mean", "std"):
        writer.add_tensor(f"image.{part}", np.array(images[part], np.float32).reshape(-1, 1, 1))
    for name, values in fold_norms(parse_safetensors(download(model, "model.safetensors"))).items():
        writer.add_tensor(name, values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(sys.argv[1], Path(sys.argv[2]))
