"""Gathers the texts and has the teacher label them. A second run goes on where the first ended."""

import argparse
import pickle
import time
from pathlib import Path

import torch
from teacher import Teacher
from texts import Text, gather
from torch import Tensor

SEED = 1
SHARD_TEXTS = 32_768
VALIDATION_TEXTS = 4_000

Labelled = tuple[list[list[int]], Tensor]


def read_texts(work: Path, split: str) -> list[Text]:
    texts: list[Text] = pickle.loads((work / "texts.pickle").read_bytes())
    return [text for text in texts if text.split == split]


def save(value: object, path: Path) -> None:
    """An interrupted run leaves no half-written file."""
    torch.save(value, path.with_suffix(".part"))
    path.with_suffix(".part").rename(path)


def read_labelled(work: Path, split: str) -> Labelled:
    shards = [torch.load(path) for path in sorted(work.glob(f"{split}-*.pt"))]
    texts = [ids for shard, _ in shards for ids in shard]
    return texts, torch.cat([vectors for _, vectors in shards])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that the packages were unpacked in")
    parser.add_argument("work", type=Path, help="where the texts and their vectors go")
    arguments = parser.parse_args()
    work = arguments.work

    if not (work / "texts.pickle").exists():
        (work / "texts.pickle").write_bytes(pickle.dumps(gather(arguments.root, SEED)))
    teacher = Teacher(int8=True)
    for split, limit in (("validation", VALIDATION_TEXTS), ("train", None)):
        texts = [text.ids for text in read_texts(work, split)[:limit]]
        for at in range(0, len(texts), SHARD_TEXTS):
            path, shard = work / f"{split}-{at:07}.pt", texts[at : at + SHARD_TEXTS]
            if not path.exists():
                save((shard, teacher.embed(shard).half()), path)
                print(f"{path.name} of {len(texts):,}, {time.process_time():.0f} s", flush=True)


if __name__ == "__main__":
    main()
