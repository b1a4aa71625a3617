"""Download a small Llama-architecture model with a byte-level BPE tokenizer, and write it as an F16 GGUF.

usage: convert.py OUT.gguf
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from checkpoint import Floats, add_sizes, fetch_json, finish, gguf_name, read_weights

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def pair_rotated_rows(weights: Floats, head_size: int) -> Floats:
    """The checkpoint rotates value i of a head with value i + size / 2; a GGUF Llama rotates neighbours."""
    rows = np.arange(len(weights))
    within = rows % head_size
    paired: Floats = weights[rows - within + within // 2 + within % 2 * (head_size // 2)]
    return paired


def add_shape(writer: gguf.GGUFWriter, config: Any, head_size: int) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    add_sizes(writer, config)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(head_size)


def add_tokenizer(writer: gguf.GGUFWriter, model: str) -> None:
    tokenizer, settings = (fetch_json(model, name) for name in ("tokenizer.json", "tokenizer_config.json"))
    added = {entry["content"]: entry["id"] for entry in tokenizer["added_tokens"]}
    ids: dict[str, int] = tokenizer["model"]["vocab"] | added
    tokens = sorted(ids, key=lambda token: ids[token])
    special = {entry["content"] for entry in tokenizer["added_tokens"] if entry["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def write_llama(model: str, config: Any, tensors: Iterable[tuple[str, Floats]], out: Path) -> None:
    head_size = config["hidden_size"] // config["num_attention_heads"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_name(model.split("/")[1])
    add_shape(writer, config, head_size)
    add_tokenizer(writer, model)
    for name, weights in tensors:
        new_name = gguf_name(names, name)
        rotated = new_name.endswith(("attn_q.weight", "attn_k.weight"))
        ordered = pair_rotated_rows(weights, head_size) if rotated else weights
        writer.add_tensor(new_name, ordered.astype(np.float16) if ordered.ndim == 2 else ordered)
    finish(writer)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_llama(MODEL, fetch_json(MODEL, "config.json"), read_weights(MODEL), Path(sys.argv[1]))
