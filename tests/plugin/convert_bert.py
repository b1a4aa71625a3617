"""Download a small BERT that embeds sentences, and write it as an F16 GGUF.

usage: convert_bert.py OUT.gguf
"""

import sys
from pathlib import Path

import gguf
import numpy as np
from checkpoint import add_sizes, fetch, fetch_json, finish, gguf_name, read_weights

MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def add_tokenizer(writer: gguf.GGUFWriter) -> None:
    """WordPiece marks the pieces that go on with a word; a GGUF marks those that start one."""
    pieces = fetch(MODEL, "vocab.txt").decode().rstrip("\n").split("\n")
    special = {piece for piece in pieces if piece.startswith("[") and piece.endswith("]")}
    writer.add_tokenizer_model("bert")
    writer.add_token_list(
        [piece if piece in special else piece[2:] if piece.startswith("##") else "\u2581" + piece for piece in pieces]
    )
    writer.add_token_types([gguf.TokenType.CONTROL if piece in special else gguf.TokenType.NORMAL for piece in pieces])


def add_weights(writer: gguf.GGUFWriter, layers: int) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, layers)
    for name, weights in read_weights(MODEL):
        if name.startswith("pooler."):
            continue
        new_name = gguf_name(names, name)
        is_matrix = weights.ndim == 2 and new_name.startswith("blk.")
        writer.add_tensor(new_name, weights.astype(np.float16) if is_matrix else weights)


def convert(out: Path) -> None:
    config = fetch_json(MODEL, "config.json")
    writer = gguf.GGUFWriter(out, "bert")
    add_sizes(writer, config)
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    add_tokenizer(writer)
    add_weights(writer, config["num_hidden_layers"])
    finish(writer)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    convert(Path(sys.argv[1]))
