"""Check llama-server's answers on one device against known facts, and against the host's CPU given the same options.

usage: server.py LLAMA_SERVER MODEL.gguf DEVICE [TEXT]
GGML_BACKEND_PATH names the plugin, and the model is SmolLM2-135M-Instruct in F16. TEXT selects checks by name.
LLAMA_SERVER may be several words, such as "llama serve". If they start with `sinter run`, that chooses the device.
"""

import http.client
import json
import math
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

HOST_CPU = "none"
FACTS = {
    "The capital of France is": " Paris",
    "Monday\nTuesday\nWednesday\nThursday\nFriday\nMonday\nTuesday\nWednesday\n": "Thursday",
    "1, 2, 3, 4, 5, 6,": " 7",
    "January, February, March, April, May,": " June",
    "a b c d e f g h i j k": " l",
    "Mercury, Venus, Earth, Mars, Jupiter,": " Saturn",
    "one two three four five six seven eight nine": " ten",
    "The quick brown fox jumps over the lazy dog. The quick brown fox jumps over the lazy": " dog",
}
STORY = "The password is violet harbour. Write it down and do not forget it."
QUESTION = " Once more: the password is"
LARGEST_DISTANCE = 0.02
PEER_ALLOWANCE = 1.25
CLIENTS = 32

Answer = dict[str, Any]


class Wrong(Exception):
    pass


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise Wrong(complaint)


@dataclass
class Server:
    port: int
    log: Path

    def call(self, path: str, request: object = None) -> str:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("GET" if request is None else "POST", path, None if request is None else json.dumps(request))
        response = connection.getresponse()
        text = response.read().decode()
        connection.close()
        require(response.status == 200, f"{path}: {text}")
        return text

    def complete(self, prompt: str, tokens: int, **options: object) -> Answer:
        request = {"prompt": prompt, "n_predict": tokens, "temperature": 0, "n_probs": 20, "ignore_eos": True}
        answer: Answer = json.loads(self.call("/completion", request | options))
        return answer

    def says(self, pattern: str) -> re.Match[str] | None:
        return re.search(pattern, self.log.read_text(errors="replace"))

    def complaints(self) -> list[str]:
        return re.findall(r"(?: E |\.cpp:\d+: )(.*)", self.log.read_text(errors="replace"))[:3]


@contextmanager
def serving(command: list[str], log: Path) -> Iterator[Server]:
    command = [*command, "--host", "127.0.0.1", "--port", "0", "-lv", "4"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            server = Server(0, log)
            while not (listening := server.says(r"listening on http://127\.0\.0\.1:(\d+)\n")):
                require(process.poll() is None, f"the server stopped: {server.complaints()}")
                time.sleep(0.1)
            server.port = int(listening[1])
            yield server
        finally:
            # A router ends its children only if it is asked to stop.
            process.terminate()
            try:
                process.wait(30)
            finally:
                process.kill()


def report(checks: dict[str, Callable[[], str]]) -> int:
    """Runs the checks, and gives the exit status."""
    failed = 0
    for name, check in checks.items():
        try:
            print(f"ok    {name}: {check()}", flush=True)
        except (Wrong, OSError, http.client.HTTPException, subprocess.TimeoutExpired) as problem:
            failed += 1
            print(f"FAIL  {name}: {problem}", flush=True)
    print(f"{len(checks) - failed} passed, {failed} failed")
    return int(failed > 0 or not checks)


Questions = Callable[[Server], list[Answer]]


@dataclass
class Rig:
    program: list[str]
    model: str
    device: str
    folder: Path

    @contextmanager
    def serve(self, device: str, options: str) -> Iterator[Server]:
        choice = [] if device != HOST_CPU and self.program[1:2] == ["run"] else ["-dev", device]
        command = [*self.program, *choice, "-m", self.model, "--slot-save-path", str(self.folder)]
        command += f"--metrics --no-warmup -fit off -fa on {options}".split()
        with serving(command, self.folder / "server.log") as server:
            if device != HOST_CPU:
                require(server.says(rf"{device} KV buffer size"), "the cache is not on the device")
                require(server.says(r"graph.* splits = 2[,\n]") or "-ngl" in options, "some ops stay on the host")
                require(not server.says("due to missing support"), "the host turned a feature off for the device")
            yield server

    def answers(self, device: str, options: str, ask: Questions) -> list[Answer]:
        with self.serve(device, options) as server:
            return ask(server)

    def compare(self, options: str, ask: Questions) -> str:
        return agreement(self.answers(HOST_CPU, options, ask), self.answers(self.device, options, ask))

    def compare_losses(self, options: str, keys: str, values: str, ask: Questions) -> str:
        """Two back ends round a cache's values to different levels, so each is measured against an F16 cache."""
        quantised = (self.answers(d, f"{options} -ctk {keys} -ctv {values}", ask) for d in (self.device, HOST_CPU))
        ours, theirs = map(statistics.mean, distances(self.answers(HOST_CPU, options, ask), *quantised))
        found = f"predictions move by {ours:.4f} on average, and the host CPU's by {theirs:.4f}"
        require(ours <= PEER_ALLOWANCE * theirs, found)
        return found


def distance(first: Answer, second: Answer) -> float:
    """The share of probability that would have to move to make two predictions equal."""
    a, b = ({token["id"]: math.exp(token["logprob"]) for token in step["top_logprobs"]} for step in (first, second))
    return sum(abs(a.get(token, 0) - b.get(token, 0)) for token in a | b) / 2


def distances(baseline: list[Answer], *runs: list[Answer]) -> list[list[float]]:
    """For each run, the distance from the baseline at every step that all of them reach by the same tokens."""
    found: list[list[float]] = [[] for _ in runs]
    for answers in zip(baseline, *runs, strict=True):
        for expected, *steps in zip(*(answer["completion_probabilities"] for answer in answers), strict=True):
            for so_far, step in zip(found, steps):
                so_far.append(distance(expected, step))
            if any(step["id"] != expected["id"] for step in steps):
                break
    return found


def agreement(baseline: list[Answer], ours: list[Answer], whose: str = "the host CPU's") -> str:
    (each,) = distances(baseline, ours)
    found = f"{len(each)} predictions are within {max(each):.4f} of {whose}"
    require(all(one <= LARGEST_DISTANCE for one in each), found)
    return found


def require_start(answer: Answer, start: str) -> Answer:
    require(answer["content"].startswith(start), f"expected {start!r}, not {answer['content']!r}")
    return answer


def ask_facts(server: Server) -> list[Answer]:
    return [require_start(server.complete(prompt, 8), start) for prompt, start in FACTS.items()]


def busy_slots(server: Server) -> float:
    busy = re.search(r"^llamacpp:n_busy_slots_per_decode (\S+)", server.call("/metrics"), re.MULTILINE)
    return float(busy[1]) if busy else 0


def ask_facts_at_once(server: Server) -> list[Answer]:
    # Requests of different lengths leave the batch one at a time.
    with ThreadPoolExecutor(len(FACTS)) as pool:
        pending = [pool.submit(server.complete, prompt, 8 + i, id_slot=i) for i, prompt in enumerate(FACTS)]
    require(busy_slots(server) > len(FACTS) / 2, "the requests were not decoded together")
    return [require_start(answer.result(), start) for answer, start in zip(pending, FACTS.values())]


def clients_are_kept_apart(rig: Rig) -> str:
    """Each client has a number of its own to repeat, so one that read a neighbour's cells would answer wrongly."""
    numbers = [str(1000 + 271 * i) for i in range(CLIENTS)]
    prompts = [
        f"The code is {n}.{' Keep it.' * (i % 3)} Again: the code is {n}. The code is" for i, n in enumerate(numbers)
    ]
    with rig.serve(rig.device, f"-np {CLIENTS} -c 2048 -kvu") as server:
        ask = partial(server.complete, tokens=5, cache_prompt=False)
        with ThreadPoolExecutor(CLIENTS) as pool:
            together = list(pool.map(ask, prompts))
        require(busy_slots(server) > CLIENTS / 4, "the requests were not decoded together")
        alone = [ask(prompt) for prompt in prompts]
    for number, *answers in zip(numbers, together, alone):
        for answer in answers:
            require_start(answer, f" {number}")
    return agreement(alone, together, "those of each client alone")


def plans_outlast_the_cache(rig: Rig) -> str:
    """A neighbour has 224 cells of a shared cache, so a long answer takes the host's view of that past 256."""
    with mock.patch.dict(os.environ, SINTER_LOG="info"), rig.serve(rig.device, "-np 2 -c 1024 -kvu -cram 0") as server:
        server.complete("".join(f" {n}," for n in range(10, 66)), 1, id_slot=0)
        plans = []
        for tokens in 3, 32:
            require_start(server.complete("1, 2, 3, 4,", tokens, id_slot=1, cache_prompt=False), " 5")
            plans.append(server.log.read_text(errors="replace").count(": planned "))
    require(0 < plans[0] == plans[1], f"the count of plans went from {plans[0]} to {plans[1]}")
    return f"{plans[1]} plans"


def count_past_the_context(server: Server) -> list[Answer]:
    """The prompt is 244 tokens of a context of 256."""
    answer = server.complete("".join(f" {n}," for n in range(10, 71)), 48, n_keep=4)
    require(answer["truncated"] and server.says("context shift"), "the context was not shifted")
    return [require_start(answer, "".join(f" {n}," for n in range(71, 83)))]


def state_is_restored(rig: Rig) -> str:
    def ask(server: Server) -> Answer:
        answer = require_start(server.complete(STORY + QUESTION, 8, id_slot=1), " violet harbour")
        require(answer["timings"]["prompt_n"] <= len(QUESTION.split()) + 1, "the story was read again")
        return answer

    options, file = "-np 2 -c 512", {"filename": "state"}
    with rig.serve(rig.device, options) as server:
        server.complete(STORY, 1, id_slot=1)
        server.call("/slots/1?action=save", file)
        unbroken = ask(server)
    restored = []
    for device in rig.device, HOST_CPU:
        with rig.serve(device, options) as server:
            server.call("/slots/1?action=restore", file)
            restored.append(ask(server))
    same = restored[0]["completion_probabilities"] == unbroken["completion_probabilities"]
    require(same, "a new server predicts otherwise than the one that saved")
    return agreement(restored[1:], restored[:1])


def main(program: str, model: str, device: str, wanted: str = "") -> int:
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig([program] if Path(program).exists() else shlex.split(program), model, device, Path(folder))
        alone, shifting = "-np 1 -c 256", "-np 1 -c 256 --context-shift"
        checks: dict[str, Callable[[], str]] = {
            "8 parallel requests": partial(rig.compare, "-np 8 -c 2048", ask_facts_at_once),
            "8 parallel requests in one cache": partial(rig.compare, "-np 8 -c 512 -kvu", ask_facts_at_once),
            f"{CLIENTS} clients": partial(clients_are_kept_apart, rig),
            "a growing cache": partial(plans_outlast_the_cache, rig),
            "a context shift": partial(rig.compare, shifting, count_past_the_context),
            "a Q8_0 cache": partial(rig.compare_losses, alone, "q8_0", "q8_0", ask_facts),
            "a Q4_0 cache of values": partial(rig.compare_losses, alone, "q8_0", "q4_0", ask_facts),
            "a shift of a Q8_0 cache": partial(rig.compare, f"{shifting} -ctk q8_0 -ctv q8_0", count_past_the_context),
            "partial offload": partial(rig.compare, f"{alone} -ngl 15", ask_facts),
            "saved state": partial(state_is_restored, rig),
        }
        return report({name: check for name, check in checks.items() if wanted in name})


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (4, 5) else __doc__)
