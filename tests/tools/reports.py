"""Reads what the tools wrote with independent parsers. usage: reports.py CHECK ARGUMENTS..."""

import csv
import itertools
import json
import math
import os
import sys
from typing import Any
from xml.etree import ElementTree

WIDTH = 256
RUNS = 3
GROUPS = 5
WEIGHT_BYTES = WIDTH * WIDTH // 32 * 34
ROW_BYTES = WIDTH * 4


def load(path: str) -> Any:
    with open(path, encoding="utf-8") as file:
        return json.load(file)


def in_json(name: str) -> str:
    """A byte that is not UTF-8 becomes the character with its number."""
    return "".join(chr(ord(c) - 0xDC00) if 0xDC80 <= ord(c) <= 0xDCFF else c for c in name)


def explanation(path: str, name: str) -> None:
    groups = load(path)["groups"]
    ops = [[node["op"] for node in group["nodes"]] for group in groups]
    assert ops == [["MUL_MAT"], ["MUL_MAT"], ["MUL_MAT", "SILU"], ["MUL_MAT", "TANH", "SET_ROWS"], ["GET_ROWS"]], ops
    product, activation = groups[2]["nodes"]
    assert activation["name"] == in_json(name) and activation["stored"] and not product["stored"]
    for number, group in enumerate(groups[1:]):
        assert group["nodes"][0]["reads_groups"] == [number] and group["nodes"][0]["not_fused"]
    # Of the cache, only one row and its id count.
    product_bytes = WEIGHT_BYTES + 2 * ROW_BYTES
    assert [group["bytes"] for group in groups] == [product_bytes] * 3 + [product_bytes + 4, 2 * ROW_BYTES + 4]


def profile(table_path: str, trace_path: str, name: str, each_group_us: str = "") -> None:
    table = load(table_path)
    calls = {group["group"]: group["calls"] for group in table["groups"]}
    assert table["runs"] == RUNS and calls["mat-vec: MUL_MAT 'layer-*'"] == 2 * RUNS, calls
    assert sum(calls.values()) == GROUPS * RUNS
    spans = [event for event in load(trace_path) if event["ph"] == "X" and event["name"] != "graph"]
    assert [span["args"]["group"] for span in spans] == list(range(GROUPS)) * RUNS
    assert spans[1]["name"].endswith("'layer-1'") and spans[2]["name"].endswith(f"'{in_json(name)}'")
    assert all(a["ts"] + a["dur"] <= b["ts"] + 0.002 for a, b in itertools.pairwise(spans))
    total = sum(span["dur"] for span in spans)
    assert total > 0 and math.isclose(total, sum(group["nanoseconds"] for group in table["groups"]) / 1e3, abs_tol=0.1)
    assert not each_group_us or all(span["dur"] == float(each_group_us) for span in spans)


def bench(json_path: str, svg_path: str) -> None:
    (device,) = load(json_path)["devices"]
    (result,) = device["results"]
    row = 2048 * 4
    assert (result["status"], result["unfused_launches"], result["launches"]) == ("ok", 2, 1), result
    assert (round(result["unfused_megabytes"] * 1e6), round(result["megabytes"] * 1e6)) == (5 * row, 3 * row)
    assert math.isclose(result["speed_up"], result["unfused_us"] / result["us"], rel_tol=1e-4)
    share = 100 * result["megabytes"] * 1e3 / result["us"] / device["gigabytes_a_second"]
    assert math.isclose(result["bandwidth_percent"], share, rel_tol=1e-4)
    assert result["old_us"] == 2 and math.isclose(result["change_percent"] + 100, 50 * result["us"], rel_tol=1e-3)
    texts = list(ElementTree.parse(svg_path).getroot().itertext())
    assert result["case"] in texts


def wrong_bench(csv_path: str, svg_path: str) -> None:
    with open(csv_path, encoding="utf-8", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["description"] == "'" + os.environ["STAND_IN_NAME"] and row["case"].endswith(",tokens=1)"), row
    assert row["status"] == "FAILED" and row["us"] == "" and row["problem"], row
    assert any(text.endswith(os.environ["STAND_IN_NAME"]) for text in ElementTree.parse(svg_path).getroot().itertext())


def dry_run(path: str, *arguments: str) -> None:
    report = load(path)
    assert report["command"][1:] == list(arguments), report
    assert report["environment"]["SINTER_CHECK"] == "once"


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
