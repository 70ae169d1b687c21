"""Trains the student on the teacher's vectors. A second run resumes from the checkpoint."""

import argparse
import time
from itertools import islice
from pathlib import Path

import steps
import student
import ternlight
import torch
from muon import Muon
from prepare import SEED, Labelled, read_labelled
from prior import shrink_rare_rows, token_features
from rounding import curvature_at, round_rows
from start import continued_model, initial_model
from steps import BATCH
from student import Weights
from torch import Tensor

TABLE_RATE, MATRIX_RATE, VECTOR_RATE, HEAD_RATE = 0.06, 0.07, 0.003, 0.0002
RARITY_POWER = 0.6
BATCH_RATE_LIMIT = 0.012
SHRINK_STEPS = CHECKPOINT_STEPS = 500
CURVATURE_TEXTS = 16_384
# At these shares of a run, so many of the commonest rows are rounded. The rest make up for them.
ROUNDED_BY_SHARE = {0.6: 300, 0.74: 2000, 0.85: 6000, 0.94: ternlight.VOCABULARY}

compiled_forward = torch.compile(student.forward, dynamic=False)


def optimizers_for(head: Weights, layers: list[Weights]) -> list[torch.optim.Optimizer]:
    inner = [weight.requires_grad_() for layer in layers for weight in layer.values()]
    outer = {"params": [weight.requires_grad_() for weight in head.values()], "lr": HEAD_RATE}
    vectors = {"params": [weight for weight in inner if weight.ndim < 2]}
    return [
        torch.optim.Adam([outer, vectors], VECTOR_RATE, (0.9, 0.99), fused=True),
        Muon([weight for weight in inner if weight.ndim == 2], MATRIX_RATE),
    ]


def save(value: object, path: Path) -> None:
    """An interrupted run leaves no half-written file."""
    torch.save(value, path.with_suffix(".part"))
    path.with_suffix(".part").rename(path)


def train(
    data: Labelled, validation: Labelled, features: Tensor, checkpoint: Path, last: int
) -> None:
    texts, targets = data
    uses = steps.uses_in(texts)
    saved = torch.load(checkpoint)
    table, head, *layers = model = saved["model"]
    optimizers = optimizers_for(head, layers)
    peaks = [group["lr"] for each in optimizers for group in each.param_groups]
    for optimizer, state in zip(optimizers, saved["optimizers"], strict=False):
        optimizer.load_state_dict(state)
    groups = [group for each in optimizers for group in each.param_groups]
    # A row's steps add up over a batch, and those of the commonest tokens would overshoot.
    highest = BATCH_RATE_LIMIT * len(texts) / BATCH / uses
    row_rates = torch.minimum(TABLE_RATE * (uses + 10) ** -RARITY_POWER, highest)[:, None]
    rounded_by_step = {round(share * last): rows for share, rows in ROUNDED_BY_SHARE.items()}

    for step, batch in islice(enumerate(steps.batches_of(len(texts)), 1), saved["step"], last):
        share = steps.rate_share(step, last)
        for group, peak in zip(groups, peaks, strict=True):
            group["lr"] = peak * share
        tokens, rows, sums = steps.look_up(table["table"], [texts[index] for index in batch])
        sums.register_hook(steps.unit_sized)
        steps.loss_of(compiled_forward(sums, head, layers), targets[batch].float()).backward()
        rates = share * row_rates[tokens] * (table["scales"][tokens] == 0)
        table["table"].index_add_(0, tokens, -rates * steps.hastened(rows))
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        if step % SHRINK_STEPS == 0:
            shrink_rare_rows(table, features, uses)
        if commonest := rounded_by_step.get(step):
            curvature = curvature_at(model, texts[:: len(texts) // CURVATURE_TEXTS + 1])
            round_rows(table, uses.topk(commonest).indices, curvature)
        if commonest or step % CHECKPOINT_STEPS == 0 or step == last:
            states = [optimizer.state_dict() for optimizer in optimizers]
            save({"step": step, "model": model, "optimizers": states}, checkpoint)
            figures = steps.validate(model, validation)
            print(f"{step}: {figures}, {time.process_time():.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="the folder of the texts and their vectors")
    parser.add_argument("checkpoint", type=Path, help="where the run is saved, and resumed from")
    parser.add_argument("--steps", type=int, required=True, help=f"batches of {BATCH} texts")
    parser.add_argument("--start", type=Path, help="a model to go on from, as export.py wrote it")
    arguments = parser.parse_args()

    data, features = read_labelled(arguments.work, "train-*.txt"), token_features()
    if not arguments.checkpoint.exists():
        torch.manual_seed(SEED)
        start = arguments.start
        model = continued_model(ternlight.read(start)) if start else initial_model(data, features)
        save({"step": 0, "model": model, "optimizers": []}, arguments.checkpoint)
    validation = read_labelled(arguments.work, "validation.txt")
    train(data, validation, features, arguments.checkpoint, arguments.steps)


if __name__ == "__main__":
    main()
