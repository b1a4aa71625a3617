"""Check that a server compiles nothing under mixed requests after `sinter warm`.

usage: warm.py SINTER ROUNDS SERVER ARGUMENTS...
SINTER_CACHE_DIR names an empty cache. The kernels need not work, so the stand-in driver will do.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from server import Server, report, require, serving


def send_mixed_requests(server: Server, rounds: int) -> int:
    """Each round has another number of users, who come when they like. Its first fills most of its context."""
    chance = random.Random(1)
    properties = json.loads(server.call("/props"))
    slots, context = properties["total_slots"], properties["default_generation_settings"]["n_ctx"]

    def request(longest: int, shortest: int = 1) -> object:
        length = round(shortest * (longest / shortest) ** chance.random())
        prompt = [chance.randrange(10, 110) for _ in range(length)]
        return {"prompt": prompt, "n_predict": chance.randint(1, 8), "ignore_eos": True, "temperature": 0}

    sent = 0
    for users in (turn % slots + 1 for turn in range(rounds)):
        room = context // users - 16
        requests = [request(room, room // 2)] + [request(min(room, 700)) for _ in range(2 * users)]
        with ThreadPoolExecutor(users) as pool:
            sent += len(list(pool.map(lambda body: server.call("/completion", body), requests)))
    return sent


def compiles_nothing(sinter: str, rounds: int, command: list[str]) -> str:
    warmed = subprocess.run([sinter, "warm", "--json", *command], stdout=subprocess.PIPE, check=False)
    require(warmed.returncode == 0, "sinter warm failed")
    os.environ.update(SINTER_LOG="info", SINTER_COMPILE_AHEAD="0")
    with tempfile.TemporaryDirectory() as folder, serving([sinter, "run", *command], Path(folder, "log")) as server:
        sent = send_mixed_requests(server, rounds)
        batches = re.findall(r"compiled (\d+) kernels and read (\d+)", server.log.read_text(errors="replace"))
    compiled, read = (sum(int(batch[i]) for batch in batches) for i in (0, 1))
    summary = f"{json.loads(warmed.stdout)['compiled']} warmed; {sent} requests read {read} and compiled {compiled}"
    require(read and not compiled, summary)
    return summary


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    sys.exit(report({"warm": lambda: compiles_nothing(sys.argv[1], int(sys.argv[2]), sys.argv[3:])}))
