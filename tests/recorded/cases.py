import json
from pathlib import Path

import pytest


def load(name):
    lines = Path(__file__).with_name(f"{name}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def each(name):
    return pytest.mark.parametrize("case", load(name), ids=lambda case: case["id"])
