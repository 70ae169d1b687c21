"""Trains the student on the teacher's vectors. A second run resumes from the checkpoint."""

import argparse
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import student
import torch
from evaluate import pair_spearman
from prepare import SEED, Labelled, read_labelled, save
from start import initial_model
from student import Weights
from torch import Tensor
from torch.nn import functional

STEPS, BATCH = 5500, 1024
TABLE_RATE, MATRIX_RATE, VECTOR_RATE, HEAD_RATE = 0.045, 0.1, 0.005, 0.0003
LENGTH_RATE = 2
BATCH_RATE_LIMIT = 0.015
MATRIX_DECAY = 0.01
PAIR_WEIGHT, PAIR_GROUP = 20, 256
WARM_UP_STEPS = 20
DECAY_SHARE = 0.8
CHECKPOINT_STEPS = 500

compiled_forward = torch.compile(student.forward, dynamic=False)


def batches_of(size: int) -> Iterator[list[int]]:
    for seed in count(SEED):
        order = torch.randperm(size, generator=torch.Generator().manual_seed(seed))
        yield from order[: size - size % BATCH].view(-1, BATCH).tolist()


def look_up(table: Tensor, texts: list[list[int]]) -> tuple[Tensor, Tensor, Tensor]:
    """The tokens that occur, their rows as int4 holds them, and each text's sum."""
    tokens, places = torch.tensor([token for ids in texts for token in ids]).unique(True, True)
    rows = torch.mul(*student.int4_codes(table[tokens])).requires_grad_()
    starts = torch.tensor([0, *map(len, texts[:-1])]).cumsum(0)
    return tokens, rows, functional.embedding_bag(places, rows, starts, mode="sum")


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


def validate(model: list[Weights], data: Labelled) -> str:
    (table, head, *layers), targets = model, data[1].float()
    vectors = student.forward(look_up(table["table"], data[0])[2], head, layers).detach()
    spearman = pair_spearman(vectors, targets, 100_000)
    return f"cosine {(vectors * targets).sum(1).mean():.4f}, Spearman {spearman:.4f}"


def optimizers_for(head: Weights, layers: list[Weights]) -> list[torch.optim.Optimizer]:
    inner = [weight.requires_grad_() for layer in layers for weight in layer.values()]
    outer = {"params": [weight.requires_grad_() for weight in head.values()], "lr": HEAD_RATE}
    vectors = {"params": [weight for weight in inner if weight.ndim < 2]}
    matrices = [weight for weight in inner if weight.ndim == 2]
    return [
        torch.optim.Adam([outer, vectors], VECTOR_RATE, (0.9, 0.99), fused=True),
        torch.optim.Muon(matrices, MATRIX_RATE, MATRIX_DECAY, 0.9, adjust_lr_fn="match_rms_adamw"),
    ]


def train(data: Labelled, validation: Labelled, checkpoint: Path) -> None:
    texts, targets = data
    uses = torch.tensor([token for ids in texts for token in ids]).bincount(minlength=30_522)
    if not checkpoint.exists():
        torch.manual_seed(SEED)
        save({"step": 0, "model": initial_model(data, uses), "optimizers": []}, checkpoint)
    saved = torch.load(checkpoint)
    table, head, *layers = model = saved["model"]
    optimizers = optimizers_for(head, layers)
    peaks = [group["lr"] for each in optimizers for group in each.param_groups]
    for optimizer, state in zip(optimizers, saved["optimizers"], strict=False):
        optimizer.load_state_dict(state)
    groups = [group for each in optimizers for group in each.param_groups]
    # A row's steps add up over a batch, and those of the commonest tokens would overshoot.
    highest = BATCH_RATE_LIMIT * len(texts) / BATCH / uses
    row_rates = torch.minimum(TABLE_RATE * (uses + 10).rsqrt(), highest)[:, None]

    for step, batch in islice(enumerate(batches_of(len(texts)), 1), saved["step"], STEPS):
        share = min(step / WARM_UP_STEPS, 1, (STEPS + 1 - step) / (DECAY_SHARE * STEPS))
        for group, peak in zip(groups, peaks, strict=True):
            group["lr"] = peak * share
        tokens, rows, sums = look_up(table["table"], [texts[index] for index in batch])
        sums.register_hook(unit_sized)
        vectors = compiled_forward(sums, head, layers)
        loss_of(vectors, targets[batch].float()).backward()
        table["table"].index_add_(0, tokens, -share * row_rates[tokens] * hastened(rows))
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        if step % CHECKPOINT_STEPS == 0 or step == STEPS:
            states = [optimizer.state_dict() for optimizer in optimizers]
            save({"step": step, "model": model, "optimizers": states}, checkpoint)
            figures = validate(model, validation)
            print(f"{step}: {figures}, {time.process_time():.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder that prepare.py filled")
    work = parser.parse_args().work
    train(read_labelled(work, "train"), read_labelled(work, "validation"), work / "student.pt")


if __name__ == "__main__":
    main()
