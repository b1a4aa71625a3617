"""What the converters share: fetching a model's files, reading its weights and finishing a GGUF."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def fetch(model: str, name: str) -> bytes:
    return Path(hf_hub_download(model, name)).read_bytes()


def fetch_json(model: str, name: str) -> Any:
    return json.loads(fetch(model, name))


def read_weights(model: str) -> Iterator[tuple[str, Floats]]:
    """The F32 and BF16 tensors of a safetensors file: a header's length, the JSON header, then the data."""
    contents = fetch(model, "model.safetensors")
    (header_size,) = struct.unpack_from("<Q", contents)
    for name, entry in json.loads(contents[8 : 8 + header_size]).items():
        if entry.get("dtype") not in ("F32", "BF16"):
            continue
        start, end = (8 + header_size + offset for offset in entry["data_offsets"])
        if entry["dtype"] == "F32":
            bits = np.frombuffer(contents[start:end], "<u4")
        else:
            bits = np.frombuffer(contents[start:end], "<u2").astype(np.uint32) << np.uint32(16)
        yield name, bits.view(np.float32).reshape(entry["shape"])


def gguf_name(names: gguf.TensorNameMap, name: str) -> str:
    found: str | None = names.get_name(name, try_suffixes=(".weight", ".bias"))
    if found is None:
        raise ValueError(f"{name} is not a weight of this architecture")
    return found


def add_sizes(writer: gguf.GGUFWriter, config: Any) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
