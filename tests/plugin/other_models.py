"""Check that `sinter run` puts a draft model, a router's models and a vision encoder on SINTER_CPU in a real server.

usage: other_models.py SERVER MODEL.gguf [VISION_MODEL.gguf]
SERVER is a command such as "sinter run -b cpu llama serve", and MODEL is SmolLM2-135M-Instruct.
"""

import base64
import json
import re
import shlex
import struct
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from server import Server, report, require, require_start, serving

SMALL = ["-c", "256", "-np", "1", "--no-warmup", "-fit", "off"]
PROMPT, ANSWER = "1, 2, 3, 4, 5, 6,", " 7, 8, 9"


def require_weights_on(server: Server, expected: list[str]) -> str:
    """The devices that hold a model's weights, apart from the host's CPU, in the order of loading."""
    loaded = re.findall(r"(\S+) model buffer size = +[1-9]", server.log.read_text(errors="replace"))
    found = [device for device in loaded if not device.startswith("CPU")]
    require(found == expected, f"weights are on {found}, not {expected}")
    return f"weights are on {', '.join(found)}"


def drafts(command: list[str], model: str, folder: Path, options: list[str], expected: list[str]) -> str:
    draft = ["-md", model, "--spec-type", "draft-simple", *options]
    with serving([*command, "-m", model, *draft, *SMALL], folder / "log") as server:
        answer = require_start(server.complete(PROMPT, 12, n_probs=0), ANSWER)
        require(answer["timings"].get("draft_n_accepted"), "no drafted token was accepted")
        return require_weights_on(server, expected)


def routes(command: list[str], model: str, folder: Path, presets: bool) -> str:
    """One model is on Sinter. With presets, a second has been kept off it."""
    if presets:
        (folder / "presets.ini").write_text(f"[ours]\nmodel = {model}\n[theirs]\nmodel = {model}\ndevice = none\n")
        source = ["--models-preset", str(folder / "presets.ini")]
    else:
        (folder / "ours.gguf").symlink_to(Path(model).resolve())
        source = ["--models-dir", str(folder)]
    with serving([*command, *source, *SMALL], folder / "log") as server:
        for name in ["ours", "theirs"][: 1 + presets]:
            require_start(server.complete(PROMPT, 12, model=name), ANSWER)
        return require_weights_on(server, ["SINTER_CPU"])


def red_square() -> str:
    side = 64
    pixels = b"\0\0\xff" * side * side
    header = struct.pack("<2sIIIIiiHH24x", b"BM", 54 + len(pixels), 0, 54, 40, side, side, 1, 24)
    return "data:image/bmp;base64," + base64.b64encode(header + pixels).decode()


def sees(command: list[str], model: str, folder: Path, options: list[str], expected: str) -> str:
    question = [
        {"type": "image_url", "image_url": {"url": red_square()}},
        {"type": "text", "text": "What color is this image?"},
    ]
    request = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 16}
    with serving([*command, "-m", model, "--mmproj", f"{model}.encoder", *options, *SMALL], folder / "log") as server:
        require(server.says(f"(CLIP|mtmd_backends:) using {expected} backend"), f"the encoder is not on {expected}")
        answer: str = json.loads(server.call("/v1/chat/completions", request))["choices"][0]["message"]["content"]
    require(re.search(r"\bred\b", answer, re.IGNORECASE), f"a red square is {answer!r}")
    return answer.strip()


def main(server: str, model: str, vision_model: str = "") -> int:
    command, ours = shlex.split(server), "SINTER_CPU"
    with tempfile.TemporaryDirectory() as name:
        text, vision = ((command, each, Path(name)) for each in (model, vision_model))
        checks: dict[str, Callable[[], str]] = {
            "a draft model": partial(drafts, *text, [], [ours, ours]),
            "a draft model kept off Sinter": partial(drafts, *text, ["-devd", "none"], [ours]),
            "a router's folder": partial(routes, *text, False),
            "a router's presets": partial(routes, *text, True),
        }
        if vision_model:
            checks["an encoder"] = partial(sees, *vision, [], ours)
            checks["an encoder kept off Sinter"] = partial(sees, *vision, ["--no-mmproj-offload"], "CPU")
        return report(checks)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
