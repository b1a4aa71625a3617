"""Download SmolVLM-256M-Instruct, and write its language model and its vision encoder as F16 GGUF files.

usage: convert_vision.py MODEL.gguf ENCODER.gguf
"""

import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from checkpoint import fetch_json, finish, gguf_name, read_weights
from convert import write_llama

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def is_encoders(name: str) -> bool:
    return name.startswith(("model.vision_model.", "model.connector."))


def write_encoder(config: Any, out: Path) -> None:
    vision, images = config["vision_config"], fetch_json(MODEL, "preprocessor_config.json")
    writer = gguf.GGUFWriter(out, "clip")
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_block_count(vision["num_hidden_layers"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(vision["intermediate_size"])
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
    writer.add_vision_use_gelu(True)
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_image_size(vision["image_size"])
    # The model's own setting enlarges an image to 16 tiles, which a test can do without.
    writer.add_vision_preproc_image_size(vision["image_size"])
    writer.add_vision_image_mean(images["image_mean"])
    writer.add_vision_image_std(images["image_std"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision["num_hidden_layers"])
    for name, weights in read_weights(MODEL):
        if is_encoders(name):
            narrowed = weights.ndim == 2 and ".embeddings." not in name
            writer.add_tensor(gguf_name(names, name), weights.astype(np.float16) if narrowed else weights)
    finish(writer)


def convert(model: Path, encoder: Path) -> None:
    config = fetch_json(MODEL, "config.json")
    weights = ((name.replace(".text_model", ""), each) for name, each in read_weights(MODEL) if not is_encoders(name))
    write_llama(MODEL, config["text_config"], weights, model)
    write_encoder(config, encoder)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
