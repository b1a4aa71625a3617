#!/usr/bin/env python3
"""Time llama.cpp on a Sinter device and on one of its own, after checking that the two give the same output.

The check reads a text at once and token by token, and compares the predictions. The timing takes turns between the
devices, and gives the stock one the faster of its two kinds of attention. It prints a Markdown table.
It is meant for llama.cpp 1.0, and names the version that it finds. A model without a tokenizer needs --logits.
"""

import argparse
import ctypes
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CHECKED_TOKENS = 128
# Two right devices differ by how they round the inputs of products. That is about a tenth of these.
MOST_DIVERGENCE = 0.03
MOST_LOGIT_ERROR = 0.02


@dataclass
class Host:
    options: argparse.Namespace
    declined: set[str] = field(default_factory=set)
    cpu_features: str = ""

    def command(self, program: str) -> list[str]:
        """llama-bench is also `llama bench`, which may be all that is installed."""
        if path := shutil.which(program, path=self.options.llama):
            return [path]
        if program.startswith("llama-") and (path := shutil.which("llama", path=self.options.llama)):
            return [path, program.removeprefix("llama-")]
        sys.exit(f"{program} was not found; --llama names the folder of llama.cpp's programs")

    def ggml_version(self) -> str:
        """No program prints it, so the library that llama-bench loads is asked."""
        needs = subprocess.run(["ldd", self.command("llama-bench")[0]], check=False, capture_output=True, text=True)
        library = re.search(r"libggml-base\S* => (/.*) \(0x", needs.stdout)
        if not library:
            return "of unknown version"
        version = ctypes.CDLL(library[1]).ggml_version
        version.restype = ctypes.c_char_p
        return str(version().decode())

    def run(self, program: str, device: str, arguments: list[str]) -> str:
        """The program's output. Only a Sinter device gets the plugin."""
        command = [*self.command(program), *arguments]
        environment = {name: value for name, value in os.environ.items() if name != "GGML_BACKEND_PATH"}
        if device.startswith("SINTER_"):
            environment["GGML_BACKEND_PATH"] = str(self.options.plugin.resolve())
            environment["SINTER_DEVICES"] = device.removeprefix("SINTER_").lower()
            environment["SINTER_LOG"] = "info"
        if device == "SINTER_CPU":
            environment.setdefault("OMP_WAIT_POLICY", "passive")
        done = subprocess.run(command, check=False, env=environment, capture_output=True, text=True, errors="replace")
        self.declined.update(re.findall(r"sinter: declined (.*)", done.stderr))
        if features := re.search(r"system_info: .*?\| CPU : (.*)", done.stderr):
            self.cpu_features = " ".join(re.findall(r"(\w+) = 1\b", features[1]))
        if done.returncode:
            lines = done.stderr.splitlines()
            causes = [
                line for line in lines if re.search(r"error|invalid|failed|no devices|ASSERT", line, re.IGNORECASE)
            ]
            sys.exit("\n".join([f"{program} failed on {device}:", *(causes or lines)[-8:]]))
        return done.stdout if program == "llama-bench" else done.stdout + done.stderr

    def on_device(self, program: str, device: str, arguments: list[str]) -> str:
        common = ["-m", str(self.options.model), "-dev", "none" if device == "CPU" else device, "-ngl", "999"]
        threads = ["-t", str(self.options.threads)] if self.options.threads else []
        return self.run(program, device, common + threads + arguments)


def require(what: str, found: float, limit: float) -> str:
    if not found <= limit:
        sys.exit(f"the outputs differ, so nothing was timed: {what} is {found:.2g}, and the limit is {limit}")
    return f"{what} {found:.2g}"


def check_predictions(host: Host, folder: Path) -> list[str]:
    common = ["-f", str(ROOT / "tests/plugin/text.txt"), "-c", str(CHECKED_TOKENS), "-b", str(CHECKED_TOKENS)]
    common += ["--chunks", "1", "--no-warmup", "-fit", "off", "-fa", "on"]
    common += ["--kl-divergence-base", str(folder / "stock")]
    host.on_device("llama-perplexity", host.options.stock, common)
    findings = []
    for name, batch in ("prompt", CHECKED_TOKENS), ("decode", 1):
        said = host.on_device("llama-perplexity", host.options.sinter, [*common, "--kl-divergence", "-ub", str(batch)])
        # The third of the figures in the row for chunk 1.
        mean = re.search(r"^ *1(?: +\S+ ± +\S+){2} +(\S+)", said, re.MULTILINE)
        if not mean:
            sys.exit(f"llama-perplexity gave no divergence:\n{said[-1000:]}")
        findings.append(require(f"{name} KL divergence", float(mean[1]), MOST_DIVERGENCE))
    return findings


def check_logits(host: Host, folder: Path) -> list[str]:
    program = str(host.options.logits.resolve())
    devices = [host.options.stock, host.options.sinter]
    for device in devices:
        host.run(program, device, ["run", str(host.options.model), device, str(folder / device)])
    said = host.run(program, "CPU", ["compare", *(str(folder / device) for device in devices)])
    errors = dict(re.findall(r"(\w+): error ([^,]+),", said))
    return [require(f"{name} logit error", float(errors[name]), MOST_LOGIT_ERROR) for name in ("prompt", "decode")]


def time_devices(host: Host) -> tuple[str, dict[str, dict[tuple[str, bool], list[float]]]]:
    """A line on the machine, and tokens a second by test, and by device and whether attention was flash."""
    options = host.options
    samples: dict[str, dict[tuple[str, bool], list[float]]] = defaultdict(lambda: defaultdict(list))
    common = ["-p", options.prompt, "-n", options.generate, "-d", options.depth, "-r", str(options.repeats)]
    setting = ""
    for turn in range(options.rounds):
        for device, flash in (options.stock, "0,1"), (options.sinter, "1"):
            print(f"round {turn + 1} of {options.rounds}: {device}", file=sys.stderr)
            for row in json.loads(host.on_device("llama-bench", device, [*common, "-fa", flash, "-o", "json"])):
                test = f"pp{row['n_prompt']}" if row["n_prompt"] else f"tg{row['n_gen']}"
                test += f" at depth {row['n_depth']}" if row["n_depth"] else ""
                samples[test][device, bool(row["flash_attn"])] += row["samples_ts"]
                hardware = ", ".join(dict.fromkeys(filter(None, [row["cpu_info"], *row["gpu_info"].split(", ")])))
                setting = (
                    f"{row['model_type']}; llama.cpp {row['build_commit']}; {row['n_threads']} threads; {hardware}"
                )
    return setting, samples


def spread(rates: list[float]) -> str:
    return f"{statistics.median(rates):.1f} ({min(rates):.1f} to {max(rates):.1f})"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("sinter", help="such as SINTER_CUDA0 or SINTER_CPU")
    parser.add_argument("stock", help="such as CUDA0, Vulkan0 or CPU")
    parser.add_argument("--llama", help="the folder of llama.cpp's programs (default: PATH)")
    parser.add_argument("--plugin", type=Path, default=ROOT / "build/libggml-sinter.so")
    parser.add_argument("--logits", type=Path, help="check with tests/plugin/logits.c, which needs no tokenizer")
    parser.add_argument("-p", "--prompt", default="512", help="prompt lengths, with commas (default: 512)")
    parser.add_argument("-n", "--generate", default="128", help="reply lengths (default: 128)")
    parser.add_argument("-d", "--depth", default="0", help="tokens already in the cache (default: 0)")
    parser.add_argument("-t", "--threads", type=positive)
    parser.add_argument("-r", "--repeats", type=positive, default=3, help="in each round (default: 3)")
    parser.add_argument("--rounds", type=positive, default=3, help="turns that each device takes (default: 3)")
    options = parser.parse_args()
    for path in options.model, options.plugin:
        if not path.is_file():
            parser.error(f"there is no file {path}")
    if not options.sinter.startswith("SINTER_") or options.stock.startswith("SINTER_"):
        parser.error("name Sinter's device first, and then the stock one")
    return options


def main() -> None:
    options = parse_options()
    host = Host(options)
    print("checking the output", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        findings = (check_logits if options.logits else check_predictions)(host, Path(folder))
    setting, samples = time_devices(host)
    ggml = f"ggml {host.ggml_version()}"
    print(f"{options.model.name}: {setting}; {ggml}\nChecked: {', '.join(findings)}")
    # A packaged host may be built without AVX, which makes its CPU an easy mark.
    if options.stock == "CPU":
        print(f"The host's CPU back end is built with: {host.cpu_features or 'not reported'}")
    print(f"Ops that Sinter left to the host: {'; '.join(sorted(host.declined)) or 'none'}\n")
    print(f"| Tokens a second: median (range) | {options.stock}, {ggml} | {options.sinter} | Speed-up |")
    print("|---|---|---|---|")
    for test, rates in samples.items():
        stock = max((rates[options.stock, flash] for flash in (False, True)), key=statistics.median)
        ours = rates[options.sinter, True]
        print(
            f"| {test} | {spread(stock)} | {spread(ours)} | {statistics.median(ours) / statistics.median(stock):.2f} |"
        )


if __name__ == "__main__":
    main()
