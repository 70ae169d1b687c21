"""The model that a run starts from: an exported one, or a new one.

A new table is a linear map of what the teacher knows of each token, on principal axes. The map is
shared, so a token that the texts seldom use gets a good row too.
"""

import ternlight
import torch
from prepare import Labelled
from steps import uses_in
from student import BIAS_UNIT, LAYERS, MATRICES, OUTPUT, WIDTH, Weights, initial_layer
from texts import FIRST_WORD
from torch import Tensor
from torch.nn import functional

STEPS, BATCH = 700, 768
ROW_SIZE = 0.5
# Of the noise about a stored code, which lets training move some codes sooner than others.
CODE_SPREAD = 0.1


def fitted_rows(data: Labelled, features: Tensor) -> Tensor:
    """Rows whose sum over a text points the way that the teacher's vector does."""
    texts, targets = data
    uses = uses_in(texts)
    mapping = (0.002 * torch.randn(features.shape[1], OUTPUT)).requires_grad_()
    own = (-(300 * uses / uses.sum()).log1p()).requires_grad_()
    shared = torch.zeros(features.shape[1], requires_grad=True)
    rates = (mapping, 0.003), (own, 0.03), (shared, 0.001)
    optimizer = torch.optim.Adam([{"params": [p], "lr": rate} for p, rate in rates], fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, STEPS)
    for step in range(STEPS):
        at = step * BATCH % (len(texts) - BATCH)
        batch = texts[at : at + BATCH]
        ids = torch.tensor([token for text in batch for token in text])
        starts = torch.tensor([0, *map(len, batch[:-1])]).cumsum(0)
        weights = (own + features @ shared).exp()[ids]
        sums = functional.embedding_bag(
            ids, features, starts, mode="sum", per_sample_weights=weights
        )
        cosines = (functional.normalize(sums @ mapping) * targets[at : at + BATCH]).sum(1)
        (-cosines.mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return (features @ mapping * (own + features @ shared).exp()[:, None]).detach()


def unrounded(rows: Tensor) -> Weights:
    return {"table": rows, "codes": torch.zeros_like(rows), "scales": torch.zeros(len(rows), 1)}


def initial_model(data: Labelled, features: Tensor) -> list[Weights]:
    """The table, the head, and then the layers."""
    sample = data[1][:100_000].float()
    axes = torch.linalg.eigh(sample.T @ sample).eigenvectors[:, 1 - WIDTH :]
    # A norm removes the mean, so turn the axes at random within the space of zero-mean rows.
    turn = torch.linalg.qr(torch.cat([torch.ones(WIDTH, 1), torch.randn(WIDTH, WIDTH - 1)], 1)).Q
    projection = axes @ turn[:, 1:].T
    rows = fitted_rows(data, features) @ projection
    table = rows * ROW_SIZE / rows[FIRST_WORD:].std()
    head = {"projection": projection, "bias": torch.zeros(OUTPUT)}
    return [unrounded(table), head, *(initial_layer() for _ in range(LAYERS))]


def continued_layer(parts: dict[str, tuple[Tensor, ...]]) -> Weights:
    """If the stored layer is narrower, the new units start silent."""
    layer = initial_layer() | dict(zip(("gain", "shift"), parts["norm2"], strict=True))
    layer["down"] *= CODE_SPREAD
    for name in MATRICES:
        codes, inverse_scale, _ = parts[name]
        layer[name][: len(codes), : codes.shape[1]] = codes + CODE_SPREAD * torch.randn_like(codes)
        layer[f"{name}.log_scale"] = -inverse_scale[0].log()
    bias = parts["up"][2]
    layer["bias"][: len(bias)] = bias / (BIAS_UNIT * ternlight.INPUT_PEAK)
    return layer


def continued_model(stored: ternlight.Model) -> list[Weights]:
    head = dict(zip(("projection", "bias"), stored.projection, strict=True))
    return [unrounded(stored.table / ternlight.SMALL), head, *map(continued_layer, stored.layers)]
