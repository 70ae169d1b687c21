"""Rounds the token table to int4 with less error than scaling each row by its largest value has.

Rows are clipped, and each column's error is made up for in the columns still to come, as in GPTQ.
"""

import student
import torch
from steps import look_up
from student import Weights
from torch import Tensor

DAMPING = 0.05
# The steps that are tried for a row, in units of its root mean square.
STEPS = torch.linspace(0.3, 0.43, 14)
# A norm takes a row's mean away, so the row may be moved about within the codes from -8 to 7.
OFFSETS = (-0.83, -0.5, -0.17)
BLOCK = 32


def codes_of(rows: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
    """The codes, and each row's weighted error."""
    left = rows.T.contiguous()
    codes, errors = torch.empty_like(left), torch.empty_like(left)
    for start in range(0, len(left), BLOCK):
        end = start + BLOCK
        for at in range(start, end):
            codes[at] = left[at].round().clamp(-8, 7)
            errors[at] = (left[at] - codes[at]) / factor[at, at]
            left[at + 1 : end] -= factor[at, at + 1 : end, None] * errors[at]
        left[end:] -= factor[start:end, end:].T @ errors[start:end]
    return codes.T, errors.T.norm(dim=1, keepdim=True)


def fitted_codes(rows: Tensor, curvature: Tensor) -> tuple[Tensor, Tensor]:
    """The codes and scales, where an error `e` in a row costs `e @ curvature @ e`."""
    damped = curvature + DAMPING * curvature.diagonal().mean() * torch.eye(len(curvature))
    factor = torch.linalg.cholesky(damped.double().inverse(), upper=True).float()
    centred = rows - rows.mean(1, keepdim=True)
    sizes = centred.std(1, keepdim=True).clamp(min=1e-8)
    codes, scales, least = torch.zeros_like(rows), sizes, torch.full_like(sizes, torch.inf)
    for step in STEPS:
        for offset in OFFSETS:
            tried, error = codes_of(centred / (step * sizes) + offset, factor)
            better = step * error < least
            codes, scales = tried.where(better, codes), (step * sizes).where(better, scales)
            least = torch.minimum(step * error, least)
    return codes, scales


def curvature_at(model: list[Weights], texts: list[list[int]]) -> Tensor:
    """How much each direction of a text's sum moves its cosine with another text."""
    table, head, *layers = model
    sums = look_up(table["table"], texts)[2]
    vectors = student.forward(sums, head, layers)
    (gradient,) = torch.autograd.grad(vectors, sums, vectors.detach().roll(1, 0))
    relative = gradient * sums.detach().norm(dim=1, keepdim=True)
    return relative.T @ relative


def round_rows(table: Weights, tokens: Tensor, curvature: Tensor) -> None:
    """A row's scale is zero until it is rounded."""
    for part in tokens[table["scales"][tokens, 0] == 0].split(4096):
        table["codes"][part], table["scales"][part] = fitted_codes(table["table"][part], curvature)
        table["table"][part] = table["codes"][part] * table["scales"][part]
