"""Gathers the texts, and writes them in files for `troodon embed` to label."""

import argparse
import pickle
from pathlib import Path

import numpy
import teacher
import torch
from texts import Text, gather
from torch import Tensor

SEED = 1
SHARD_TEXTS = 16_384

Labelled = tuple[list[list[int]], Tensor]


def read_texts(work: Path, split: str) -> list[Text]:
    texts: list[Text] = pickle.loads((work / "texts.pickle").read_bytes())
    return [text for text in texts if text.split == split]


def write_lines(path: Path, texts: list[str]) -> None:
    """`troodon embed` gives an empty line no vector."""
    path.write_text("".join(f"{text}\n" for text in texts if text))


def read_labelled(work: Path, pattern: str) -> Labelled:
    paths = sorted(work.glob(pattern))
    texts = [ids for path in paths for ids in teacher.tokenize(path.read_text().split("\n")[:-1])]
    vectors = torch.cat(
        [torch.tensor(numpy.load(path.with_suffix(".npy"))).half() for path in paths]
    )
    if len(vectors) != len(texts):
        raise ValueError(f"Cannot read {pattern}: {len(texts)} texts have {len(vectors)} vectors")
    return texts, vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that the packages were unpacked in")
    parser.add_argument("work", type=Path, help="where the texts go")
    arguments = parser.parse_args()
    work = arguments.work

    # Gathered again from newer packages, the texts would no longer match their vectors.
    if not (work / "texts.pickle").exists():
        (work / "texts.pickle").write_bytes(pickle.dumps(gather(arguments.root, SEED)))
    write_lines(work / "validation.txt", [text.text for text in read_texts(work, "validation")])
    train = [text.text for text in read_texts(work, "train")]
    for index, at in enumerate(range(0, len(train), SHARD_TEXTS)):
        write_lines(work / f"train-{index:02}.txt", train[at : at + SHARD_TEXTS])


if __name__ == "__main__":
    main()
