"""Download a small model that transcribes speech, and write it in whisper.cpp's format, with F16 matrices.

usage: convert_whisper.py OUT.bin
"""

import re
import struct
import sys
from typing import BinaryIO

import numpy as np
from checkpoint import fetch_json, read_weights

MODEL = "openai/whisper-tiny"
MAGIC = 0x67676D6C
SIZES = [
    "vocab_size",
    *("max_source_positions", "d_model", "encoder_attention_heads", "encoder_layers"),
    *("max_target_positions", "d_model", "decoder_attention_heads", "decoder_layers"),
    "num_mel_bins",
]
# From the checkpoint's names to whisper.cpp's, in this order.
RENAMES = {
    r"^model\.": "",
    "layers": "blocks",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "final_layer_norm": "mlp_ln",
    "_layer_norm": "_ln",
    r"encoder\.layer_norm": "encoder.ln_post",
    "layer_norm": "ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    r"embed_positions\.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def write_integers(out: BinaryIO, *values: int) -> None:
    out.write(struct.pack(f"<{len(values)}i", *values))


def write_vocabulary(out: BinaryIO) -> None:
    """A token spells each byte that does not print as a character from 256 up."""
    hidden = [byte for byte in range(256) if byte == ord(" ") or not chr(byte).isprintable()]
    tokens = fetch_json(MODEL, "vocab.json")
    write_integers(out, len(tokens))
    for token in sorted(tokens, key=tokens.get):
        write_integers(out, len(token))
        out.write(bytes(code if code < 256 else hidden[code - 256] for code in map(ord, token)))


def write_weights(out: BinaryIO) -> None:
    for name, weights in read_weights(MODEL):
        for pattern, replacement in RENAMES.items():
            name = re.sub(pattern, replacement, name)
        is_half = weights.ndim > 1 and name.endswith(".weight")
        shape = (*weights.shape, 1) if re.search(r"conv.\.bias", name) else weights.shape
        write_integers(out, len(shape), len(name), is_half, *reversed(shape))
        out.write(name.encode() + weights.astype("<f2" if is_half else "<f4").tobytes())


def main(path: str) -> None:
    config = fetch_json(MODEL, "config.json")
    filters = np.array(fetch_json(MODEL, "preprocessor_config.json")["mel_filters"], "<f4")
    with open(path, "wb") as out:
        write_integers(out, MAGIC, *(config[size] for size in SIZES), True, *filters.shape)
        out.write(filters.tobytes())
        write_vocabulary(out)
        write_weights(out)


if __name__ == "__main__":
    main(sys.argv[1])
