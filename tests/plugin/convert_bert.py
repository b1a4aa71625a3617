"""Download a small BERT that embeds sentences, and write it as an F16 GGUF.

usage: convert_bert.py OUT.gguf
"""

import json
import struct
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def fetch(name: str) -> bytes:
    return Path(hf_hub_download(MODEL, name)).read_bytes()


def add_tokenizer(writer: gguf.GGUFWriter) -> None:
    """WordPiece marks the pieces that go on with a word; a GGUF marks those that start one."""
    pieces = fetch("vocab.txt").decode().rstrip("\n").split("\n")
    special = {piece for piece in pieces if piece.startswith("[") and piece.endswith("]")}
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [piece if piece in special else piece[2:] if piece.startswith("##") else "\u2581" + piece for piece in pieces]
    )
    writer.add_token_types([gguf.TokenType.CONTROL if piece in special else gguf.TokenType.NORMAL for piece in pieces])


def add_weights(writer: gguf.GGUFWriter, layers: int) -> None:
    contents = fetch("model.safetensors")
    (header_size,) = struct.unpack_from("<Q", contents)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
    for name, entry in json.loads(contents[8 : 8 + header_size]).items():
        if entry.get("dtype") != "F32" or name.startswith("pooler."):
            continue
        new_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if new_name is None:
            raise ValueError(f"{name} is not a BERT weight")
        start, end = entry["data_offsets"]
        weights = np.frombuffer(contents, "<f4", (end - start) // 4, 8 + header_size + start).reshape(entry["shape"])
        is_matrix = weights.ndim == 2 and new_name.startswith("blk.")
        writer.add_tensor(new_name, weights.astype(np.float16) if is_matrix else weights)


def convert(out: Path) -> None:
    config = json.loads(fetch("config.json"))
    writer = gguf.GGUFWriter(out, "bert")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    add_tokenizer(writer)
    add_weights(writer, config["num_hidden_layers"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    convert(Path(sys.argv[1]))
