"""Writes the trained model, and the held-out texts that the test suite checks it on."""

import argparse
import base64
import json
from pathlib import Path

import ternlight
import torch
from prepare import read_texts

MODEL = Path(__file__).parents[1] / "ternary-mini.base64.txt"
FIXTURE = Path(__file__).parents[2] / "tests/fixtures/embedders/held_out.json"
# The sources that are in the public domain or ask only for a notice.
SHIPPED = ("wordnet-definitions", "wordnet-examples", "jargon", "python", "austen")
TEXTS_EACH = 80


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that prepare.py filled")
    parser.add_argument("checkpoint", type=Path, help="of a finished run of train.py")
    arguments = parser.parse_args()
    work = arguments.work

    file = ternlight.write(torch.load(arguments.checkpoint)["model"])
    MODEL.write_bytes(base64.b64encode(file) + b"\n")
    print(f"{MODEL.name}: {len(file):,} bytes decoded")

    test = read_texts(work, "test")
    chosen = ([text.text for text in test if text.source == name][:TEXTS_EACH] for name in SHIPPED)
    fixture = {
        "about": f"{TEXTS_EACH} texts each, in this order, of: {', '.join(SHIPPED)}",
        "licences": "models/embedder/NOTICES.txt",
        "texts": [text for texts in chosen for text in texts],
    }
    FIXTURE.write_text(json.dumps(fixture, indent=2, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main()
