"""Keeps each kernel template's list of the macros that the generator must define for it.

usage: needs.py            names the templates whose list is out of date, and fails if there is one
       needs.py --write    brings the lists up to date
"""

import re
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NAME = r"\b[A-Z][A-Z0-9_]+\b"
NEEDS = re.compile(r"^// Needs: .*\n(//   .*\n)*", re.MULTILINE)


def generated_macros(writers: list[Path]) -> set[str]:
    """What these C files define. A `$` in a name stands for one of attention's operands, or a kind of reduction."""
    code = "".join(path.read_text() for path in writers)
    operands = set(re.findall(r'define_(?:operand|rows)\(&?writer, "(\w+)"', code))
    fillers = operands | set(re.findall(r'\{STEP_\w+, "(\w+)"', code))
    found = re.findall(r'"([A-Z][A-Z0-9_]+)["(]|#define ([A-Z$][A-Z0-9_$]+)|SHARE\((\w+)\)', code)
    names = {"".join(groups).replace("$", filler) for groups in found for filler in fillers | {""}}
    return names - operands - {"EACH", "RECORD"}


def with_needs(text: str, generated: set[str]) -> str:
    text = NEEDS.sub("", text)
    used = set(re.findall(NAME, re.sub(r"//.*", "", text)))
    needs = sorted(used & generated - set(re.findall(r"#define (\w+)", text)))
    lines = textwrap.wrap(" ".join(needs), 120, initial_indent="// Needs: ", subsequent_indent="//   ")
    heading = re.match(r"(//(?! NOLINT).*\n)*", text)
    end = heading.end() if heading else 0
    return text[:end] + "".join(line + "\n" for line in lines) + text[end:]


def main() -> int:
    stale = []
    # Every kernel has what writer.c and recipe.c define.
    portable = [path for path in (ROOT / "kernels").glob("*.c") if path.stem not in ("writer", "recipe")]
    writers = {
        "kernels/ops": [ROOT / "kernels/calls.c", ROOT / "kernels/routine.c"],
        "kernels/portable": portable,
        "cuda": [*portable, *(ROOT / "cuda").glob("*.c")],
        "vulkan": [*portable, *(ROOT / "vulkan").glob("*.c")],
    }
    for folder, files in writers.items():
        generated = generated_macros(files)
        for path in sorted((ROOT / folder).glob("*.kernel")):
            text = path.read_text()
            wanted = text if path.stem == "prelude" else with_needs(text, generated)
            if wanted != text:
                stale.append(str(path.relative_to(ROOT)))
                if sys.argv[1:] == ["--write"]:
                    path.write_text(wanted)
    if stale and sys.argv[1:] != ["--write"]:
        print("`make format` will update the macros that these need:", *stale)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
