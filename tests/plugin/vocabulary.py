"""Write a GGUF file that holds only a SentencePiece vocabulary, made of the pieces that recur in a text.

usage: vocabulary.py TEXT OUT.gguf
"""

import struct
import sys
from collections import Counter
from pathlib import Path

U32, I32, F32, STRING, ARRAY = 4, 5, 6, 8, 9
NORMAL, UNKNOWN, CONTROL, BYTE = 1, 2, 3, 6


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def setting(name: str, kind: int, value: bytes) -> bytes:
    return string(f"tokenizer.ggml.{name}") + struct.pack("<I", kind) + value


def array(name: str, kind: int, items: list[bytes]) -> bytes:
    return setting(name, ARRAY, struct.pack("<IQ", kind, len(items)) + b"".join(items))


def write(text: str, out: Path) -> None:
    text = text.replace("\n", "").replace(" ", "\u2581")
    counts = Counter(text[at : at + size] for size in range(1, 7) for at in range(len(text) - size))
    tokens = [("<unk>", 0, UNKNOWN), ("<s>", 0, CONTROL), ("</s>", 0, CONTROL)]
    tokens += [(f"<0x{byte:02X}>", 0, BYTE) for byte in range(256)]
    tokens += [(piece, count, NORMAL) for piece, count in counts.items() if count > 1]
    settings = [
        string("general.architecture") + struct.pack("<I", STRING) + string("llama"),
        setting("model", STRING, string("llama")),
        setting("bos_token_id", U32, struct.pack("<I", 1)),
        setting("eos_token_id", U32, struct.pack("<I", 2)),
        array("tokens", STRING, [string(piece) for piece, _, _ in tokens]),
        array("scores", F32, [struct.pack("<f", score) for _, score, _ in tokens]),
        array("token_type", I32, [struct.pack("<i", kind) for _, _, kind in tokens]),
    ]
    out.write_bytes(b"GGUF" + struct.pack("<IQQ", 3, 0, len(settings)) + b"".join(settings))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write(Path(sys.argv[1]).read_text(encoding="utf-8"), Path(sys.argv[2]))
