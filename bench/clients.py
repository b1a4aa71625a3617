#!/usr/bin/env python3
"""Time a running llama-server under many clients at once, each of which streams an answer to a prompt of its own.

Each round prints the tokens a second in all, the longest wait for a first token, and the median and longest wait for a
later one. The first round includes whatever the server still has to compile.
"""

import argparse
import itertools
import json
import random
import statistics
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.error import HTTPError

ORDINARY_TOKENS = range(1000, 30000)


def arrivals(url: str, tokens: int, prompt: list[int]) -> list[float]:
    """When each token of the answer came."""
    request = {"prompt": prompt, "n_predict": tokens, "temperature": 0, "ignore_eos": True, "stream": True}
    try:
        with urllib.request.urlopen(f"{url}/completion", json.dumps(request).encode()) as response:
            events = [(time.perf_counter(), line) for line in response if line.startswith(b"data:")]
    except (OSError, ValueError) as error:
        sys.exit(f"{url}: {error.read().decode() if isinstance(error, HTTPError) else error}")
    last = json.loads(events[-1][1].removeprefix(b"data:"))
    if last.get("tokens_predicted") != tokens:
        sys.exit(f"the server did not give {tokens} tokens: {last.get('error', last.get('stop_type'))}")
    return [when for when, _ in events[:-1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="such as http://127.0.0.1:8080")
    for name, default in ("clients", 32), ("prompt", 128), ("tokens", 256), ("rounds", 3):
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default {default}")
    options = parser.parse_args()
    if min(options.clients, options.prompt, options.tokens - 1) < 1:
        parser.error("it takes a client, a prompt and two tokens at least")
    choose = random.Random(0).choices
    for _ in range(options.rounds):
        prompts = [choose(ORDINARY_TOKENS, k=options.prompt) for _ in range(options.clients)]
        start = time.perf_counter()
        with ThreadPoolExecutor(options.clients) as pool:
            answers = list(pool.map(partial(arrivals, options.url.rstrip("/"), options.tokens), prompts))
        seconds = max(times[-1] for times in answers) - start
        gaps = [1000 * (later - earlier) for times in answers for earlier, later in itertools.pairwise(times)]
        print(
            f"{options.clients * options.tokens / seconds:.0f} tokens/s, "
            f"first token within {1000 * (max(times[0] for times in answers) - start):.0f} ms, "
            f"later ones {statistics.median(gaps):.1f} ms, slowest {max(gaps):.1f} ms",
            flush=True,
        )


if __name__ == "__main__":
    main()
