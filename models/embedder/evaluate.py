"""Measures the exported model against the float32 teacher."""

import argparse
import csv
import json
from pathlib import Path

import ternlight
import torch
from export import FIXTURE, MODEL
from prepare import read_texts
from sources import SOURCES
from teacher import Teacher, tokenize
from torch import Tensor

SOURCE_TEXTS = 200


def ranks(values: Tensor) -> Tensor:
    """Ties share their mean rank."""
    _, places, counts = values.unique(return_inverse=True, return_counts=True)
    return (counts.cumsum(0) - counts / 2)[places]


def spearman(a: Tensor, b: Tensor) -> float:
    return float(torch.stack([ranks(a), ranks(b)]).corrcoef()[0, 1])


def pair_spearman(vectors: Tensor, targets: Tensor, pairs: int) -> float:
    """Of the two models' cosines, over random pairs of different texts."""
    draw, size = torch.Generator().manual_seed(42), len(vectors)
    first = torch.randint(size, (pairs,), generator=draw)
    second = (first + torch.randint(1, size, (pairs,), generator=draw)) % size
    return spearman(*((each @ each.T)[first, second] for each in (vectors, targets)))


def neighbour_recall(vectors: Tensor, targets: Tensor) -> float:
    """How often the teacher's nearest text is among the student's nearest ten."""
    ours, theirs = ((each @ each.T).fill_diagonal_(-1) for each in (vectors, targets))
    return float((ours.topk(10).indices == theirs.argmax(1, keepdim=True)).any(1).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that prepare.py filled")
    parser.add_argument("sts", type=Path, help="stsb-en-dev.csv of the STS Benchmark")
    arguments = parser.parse_args()
    model, teacher = ternlight.read(MODEL), Teacher()

    def compare(name: str, texts: list[str]) -> tuple[Tensor, Tensor]:
        tokens = tokenize(texts)
        both = torch.stack([model.embed(ids) for ids in tokens]), teacher.embed(tokens)
        spearmans = (pair_spearman(*both, pairs) for pairs in (1000, 100_000))
        figures = *spearmans, (both[0] * both[1]).sum(1).mean(), neighbour_recall(*both)
        print(name, len(texts), *(f"{figure:.3f}" for figure in figures), sep=" | ", flush=True)
        return both

    print("Text | Texts | Spearman, 1,000 pairs | 100,000 pairs | Cosine | Nearest in top 10")
    test = read_texts(arguments.work, "test")
    compare("all sources", [text.text for text in test])
    compare(FIXTURE.name, json.loads(FIXTURE.read_text())["texts"])
    first, second, scores = zip(*csv.reader(arguments.sts.read_text().splitlines()), strict=True)
    both = compare("STS Benchmark sentences", [*first, *second])
    for name, vectors in zip(("student", "teacher"), both, strict=True):
        cosines = torch.mul(*vectors.chunk(2)).sum(1)
        score = spearman(cosines, torch.tensor([float(score) for score in scores]))
        print(f"STS Benchmark score of the {name}: {score:.3f}")
    for source in SOURCES:
        compare(source, [text.text for text in test if text.source == source][:SOURCE_TEXTS])


if __name__ == "__main__":
    main()
