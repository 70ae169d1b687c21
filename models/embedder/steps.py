"""The parts of a training step: its batch, its loss, and the gradient of the table."""

from collections.abc import Iterator
from itertools import count

import student
import torch
from evaluate import pair_spearman
from prepare import SEED, Labelled
from student import Weights
from ternlight import VOCABULARY
from torch import Tensor
from torch.nn import functional

BATCH, PAIR_GROUP = 1024, 256
PAIR_WEIGHT = 50
LENGTH_RATE = 2
WARM_UP_STEPS = 20
DECAY_SHARE = 0.8


def batches_of(texts: int) -> Iterator[list[int]]:
    for seed in count(SEED):
        order = torch.randperm(texts, generator=torch.Generator().manual_seed(seed))
        yield from order[: texts - texts % BATCH].view(-1, BATCH).tolist()


def rate_share(step: int, steps: int) -> float:
    return min(step / WARM_UP_STEPS, 1, (steps + 1 - step) / (DECAY_SHARE * steps))


def uses_in(texts: list[list[int]]) -> Tensor:
    return torch.tensor([token for ids in texts for token in ids]).bincount(minlength=VOCABULARY)


def look_up(table: Tensor, texts: list[list[int]]) -> tuple[Tensor, Tensor, Tensor]:
    """The tokens that occur, their rows, and each text's sum."""
    tokens, places = torch.tensor([token for ids in texts for token in ids]).unique(True, True)
    rows = table[tokens]
    starts = torch.tensor([0, *map(len, texts[:-1])]).cumsum(0)
    return tokens, rows, functional.embedding_bag(places, rows.requires_grad_(), starts, mode="sum")


def loss_of(vectors: Tensor, targets: Tensor) -> Tensor:
    ours, theirs = (each.unflatten(0, (-1, PAIR_GROUP)) for each in (vectors, targets))
    pairs = (ours @ ours.mT - theirs @ theirs.mT).square().mean()
    return 1 - (vectors * targets).sum(1).mean() + PAIR_WEIGHT * pairs


def unit_sized(gradient: Tensor) -> Tensor:
    """Gives the texts' gradients a mean square of 1, with none above three times the usual size."""
    sizes = gradient.square().mean(1, keepdim=True)
    return gradient * torch.maximum(sizes.mean(), sizes / 9).rsqrt()


def hastened(rows: Tensor) -> Tensor:
    """The rows' gradient, made larger along each row, whose length is its token's weight."""
    rows, gradient = rows.detach(), rows.grad
    along = (gradient * rows).sum(1, keepdim=True) / (rows.square().sum(1, keepdim=True) + 1)
    return gradient + LENGTH_RATE * along * rows


def vectors_of(model: list[Weights], texts: list[list[int]]) -> Tensor:
    table, head, *layers = model
    batches = (texts[at : at + BATCH] for at in range(0, len(texts), BATCH))
    sums = (look_up(table["table"], batch)[2] for batch in batches)
    return torch.cat([student.forward(each, head, layers).detach() for each in sums])


def validate(model: list[Weights], data: Labelled) -> str:
    vectors, targets = vectors_of(model, data[0]), data[1].float()
    spearman = pair_spearman(vectors, targets, 500_000)
    return f"cosine {(vectors * targets).sum(1).mean():.4f}, Spearman {spearman:.4f}"
