#!/usr/bin/env python3
"""Runs ggml's test-backend-ops on one device in several processes, and counts what passed, failed and was declined.

Set GGML_BACKEND_PATH to the plugin. A crash fails one case, and the rest still run.
"""

import argparse
import math
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PASSED, FAILED, DECLINED, UNJUDGED, TAKEN = "passed", "failed", "declined", "unjudged", "taken"
# A case's line follows whatever was said while it ran.
CASE_LINE = re.compile(r"  ([A-Za-z0-9_+]+\(.*\)): (OK|FAIL|not supported \[(.*)\] )$", re.MULTILINE)
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Starting a process costs as much as dozens of cases, but each case in the filter slows its search.
LARGEST_BATCH, SMALLEST_BATCH = 150, 20


def op_of(case: str) -> str:
    return case.partition("(")[0]


def verdict_of(line: re.Match[str], device: str) -> str:
    if line[3] is None:
        return PASSED if line[2] == "OK" else FAILED
    return DECLINED if device in line[3].split(", ") else UNJUDGED


def select(options: argparse.Namespace, cases: dict[str, str]) -> dict[str, str]:
    """The suite's own filters compile a regular expression for each name and case."""
    every_op, ops = set(map(op_of, cases)), set()
    for name in options.ops.split(","):
        matching = {op for op in every_op if re.fullmatch(name, op)}
        if not matching:
            sys.exit(f"the suite has no op {name}")
        ops |= matching
    return {case: cases[case] for case in cases if op_of(case) in ops and re.search(options.params, case)}


def list_cases(options: argparse.Namespace, device: str) -> dict[str, str]:
    """Each case that the filters select: TAKEN, DECLINED, or UNJUDGED if only ggml's CPU back end declines it."""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/no_memory.so"
        source = Path(__file__).with_name("no_memory.c")
        subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", source, "-o", library], check=True)
        listing = subprocess.run(
            [options.program, "-b", device],
            env={**os.environ, "LD_PRELOAD": f"{library} {os.environ.get('LD_PRELOAD', '')}"},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    verdicts, _, taken = listing.stdout.partition("\nFailing tests:\n")
    cases = {line[1]: verdict_of(line, device) for line in CASE_LINE.finditer(verdicts)}
    cases |= dict.fromkeys(re.findall(r"^  (\S+\(.*\))$", taken, re.MULTILINE), TAKEN)
    if not cases or "backends passed" not in listing.stdout:
        sys.exit(f"{options.program} listed no cases for {device}:\n{listing.stdout[-500:]}{listing.stderr[-2000:]}")
    return select(options, cases)


class Run:
    """Hands out batches of neighbouring cases, which share types and head sizes and therefore kernels."""

    def __init__(self, options: argparse.Namespace, cases: list[str], deadline: float | None) -> None:
        self.options, self.deadline = options, deadline
        self.verdicts: dict[str, str] = {}
        self.lock = threading.Lock()
        sizes = Counter(map(op_of, cases))
        self.waiting = deque(sorted(cases, key=lambda case: (-sizes[op_of(case)], case)))
        self.rank = {case: i for i, case in enumerate(cases)}
        threads = max(1, len(os.sched_getaffinity(0)) // options.jobs)
        # The suite gives a device half of what it takes for the number of cores.
        limits = {"TEST_ARG_HARDWARE_CONCURRENCY": str(2 * threads), "OMP_THREAD_LIMIT": str(threads)}
        self.environment = {**limits, "OMP_WAIT_POLICY": "passive", **os.environ}

    def seconds_left(self) -> float | None:
        return None if self.deadline is None else max(0, self.deadline - time.monotonic())

    def next_batch(self) -> list[str]:
        """Batches shrink towards the end, so that the processes finish together."""
        with self.lock:
            size = min(LARGEST_BATCH, max(SMALLEST_BATCH, math.ceil(len(self.waiting) / (4 * self.options.jobs))))
            batch = [self.waiting.popleft() for _ in range(min(size, len(self.waiting)))]
        return sorted(batch, key=lambda case: self.rank[case])

    def record(self, case: str, verdict: str, said: str) -> None:
        with self.lock:
            # The suite has some cases twice.
            if self.verdicts.get(case) in (verdict, FAILED):
                return
            self.verdicts[case] = verdict
            if verdict == FAILED:
                print(f"FAIL {case}: {' '.join(said.split())[-400:]}", flush=True)
            if self.options.record:
                with self.options.record.open("a") as file:
                    file.write(f"{verdict} {case}\n")

    def run_batch(self, batch: list[str]) -> list[str]:
        """Takes cases in the suite's order, and returns those that a crash or the deadline kept from running."""
        command = [self.options.program, "-b", self.options.device, "-o", ",".join(batch)]
        # Each verdict is otherwise held back until the next case ends, and lost if that one crashes.
        with subprocess.Popen(
            ["stdbuf", "-oL", *command],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            try:
                output = process.communicate(timeout=self.seconds_left())[0]
            except subprocess.TimeoutExpired:
                process.kill()
                output = process.communicate()[0]
        output, start = COLOUR.sub("", output), 0
        for line in CASE_LINE.finditer(output):
            self.record(line[1], verdict_of(line, self.options.device), output[start : line.start()])
            start = line.end()
        left = [case for case in batch if case not in self.verdicts]
        if self.seconds_left() == 0:
            return left
        if left:
            self.record(left[0], FAILED, f"no verdict, and status {process.returncode}: {output[start:][:300]}")
        elif process.returncode and FAILED not in map(self.verdicts.get, batch):
            self.record(batch[-1], FAILED, f"status {process.returncode} after this case: {output[start:]}")
        return left[1:]

    def work(self) -> None:
        batch: list[str] = []
        while self.seconds_left() != 0 and (batch := batch or self.next_batch()):
            batch = self.run_batch(batch)


def print_counts(heading: str, cases: list[str]) -> None:
    if cases:
        print(f"{heading}: " + ", ".join(f"{count} {op}" for op, count in Counter(map(op_of, cases)).most_common()))


def having(verdict: str, cases: dict[str, str]) -> list[str]:
    return [case for case in cases if cases[case] == verdict]


def compare_support(options: argparse.Namespace, cases: dict[str, str]) -> bool:
    theirs = list_cases(options, options.against)
    missing = [case for case in having(DECLINED, cases) if theirs[case] != DECLINED]
    print(*missing, sep="\n")
    print_counts("by op", missing)
    print(f"{options.device} declines {len(missing)} cases that {options.against} takes, of {len(cases)}")
    return not missing


def run_cases(options: argparse.Namespace, cases: dict[str, str], deadline: float | None) -> bool:
    if options.record and options.record.exists():
        earlier = dict(reversed(line.split(" ", 1)) for line in options.record.read_text().splitlines())
        cases |= {case: PASSED for case in having(TAKEN, cases) if earlier.get(case) == PASSED}
    run = Run(options, having(TAKEN, cases), deadline)
    with ThreadPoolExecutor(options.jobs) as pool:
        for worker in [pool.submit(run.work) for _ in range(options.jobs)]:
            worker.result()
    cases |= run.verdicts
    counts = Counter(cases.values())
    for heading, verdict in (("declined", DECLINED), ("not reached", TAKEN), ("failed", FAILED)):
        print_counts(heading, having(verdict, cases))
    print(
        f"{options.device}: {counts[PASSED]} passed, {counts[FAILED]} failed, {counts[DECLINED]} declined, "
        f"{counts[UNJUDGED]} that ggml's CPU cannot judge, {counts[TAKEN]} not reached"
    )
    return counts[PASSED] > 0 and counts[FAILED] + counts[TAKEN] == 0


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="ggml's test-backend-ops, linked with shared libraries")
    parser.add_argument("device", help="such as SINTER_CUDA0")
    parser.add_argument("-j", dest="jobs", type=int, default=len(os.sched_getaffinity(0)), help="processes")
    parser.add_argument("-o", dest="ops", default=".*", help="ops' names or regular expressions, between commas")
    parser.add_argument("-p", dest="params", default="", help="a regular expression to find in a case's name")
    parser.add_argument("--shard", metavar="I/N", default="1/1", help="every Nth case, from number I")
    parser.add_argument("--seconds", type=float, help="stop and report after this long")
    parser.add_argument("--record", type=Path, help="add each verdict to this file, and skip what passed in it")
    parser.add_argument("--against", metavar="DEVICE", help="run nothing: list the declined cases that this one takes")
    options = parser.parse_args()
    shard = re.fullmatch(r"(\d+)/(\d+)", options.shard)
    if options.jobs < 1 or not shard or not 1 <= int(shard[1]) <= int(shard[2]):
        parser.error("-j needs at least 1, and --shard needs I/N with I from 1 to N")
    deadline = time.monotonic() + options.seconds if options.seconds else None
    cases = dict(list(list_cases(options, options.device).items())[int(shard[1]) - 1 :: int(shard[2])])
    return compare_support(options, cases) if options.against else run_cases(options, cases, deadline)


if __name__ == "__main__":
    sys.exit(not main())
