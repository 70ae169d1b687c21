"""The first token table: a linear map of what the teacher knows of each token, on principal axes.

The map is shared, so a token that the texts seldom use gets a good row too.
"""

import torch
from prepare import Labelled
from student import LAYERS, OUTPUT, WIDTH, Weights, initial_layer
from teacher import Teacher
from texts import FIRST_WORD
from torch import Tensor
from torch.nn import functional

STEPS, BATCH = 700, 768
ROW_SIZE = 0.5


def token_features(tokens: int) -> Tensor:
    """The teacher's own table, beside its vector for each token alone."""
    teacher = Teacher(int8=True)
    alone = teacher.embed([[101, token, 102] for token in range(tokens)])
    parts = functional.layer_norm(teacher.table, (OUTPUT,)), alone
    centred = (part - part[FIRST_WORD:].mean(0) for part in parts)
    return torch.cat([part / part[FIRST_WORD:].std() for part in centred], 1)


def fitted_rows(data: Labelled, uses: Tensor) -> Tensor:
    """Rows whose sum over a text points the way that the teacher's vector does."""
    texts, targets = data
    features = token_features(len(uses))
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


def initial_model(data: Labelled, uses: Tensor) -> list[Weights]:
    """The table, the head, and then the layers."""
    sample = data[1][:100_000].float()
    axes = torch.linalg.eigh(sample.T @ sample).eigenvectors[:, 1 - WIDTH :]
    # A norm removes the mean, so turn the axes at random within the space of zero-mean rows.
    turn = torch.linalg.qr(torch.cat([torch.ones(WIDTH, 1), torch.randn(WIDTH, WIDTH - 1)], 1)).Q
    projection = axes @ turn[:, 1:].T
    rows = fitted_rows(data, uses) @ projection
    table = rows * ROW_SIZE / rows[FIRST_WORD:].std()
    head = {"projection": projection, "bias": torch.zeros(OUTPUT)}
    return [{"table": table}, head, *(initial_layer() for _ in range(LAYERS))]
