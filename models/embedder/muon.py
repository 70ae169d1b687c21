"""Muon: each step is the nearest orthogonal matrix to the gradient's momentum.

PyTorch's own works in bfloat16, which without instructions for it takes longer than the model.
"""

import torch
from torch import Tensor

MOMENTUM = 0.9
DECAY = 0.01
# Directions weaker than this share of the mean are not raised to full size.
DAMPING = 0.01
# A step's root mean square at a rate of 1, which is about Adam's.
STEP_SIZE = 0.2


def orthogonal(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonal(matrix.T).T
    squares, axes = torch.linalg.eigh(matrix @ matrix.T)
    whitening: Tensor = axes * (squares + DAMPING * squares.mean()).rsqrt() @ axes.T
    return whitening @ matrix


class Muon(torch.optim.Optimizer):  # type: ignore[misc]
    def __init__(self, matrices: list[Tensor], rate: float) -> None:
        super().__init__(matrices, {"lr": rate})

    def step(self) -> None:
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix))
            momentum.lerp_(matrix.grad, 1 - MOMENTUM)
            direction = orthogonal(matrix.grad.lerp(momentum, MOMENTUM))
            size = STEP_SIZE * max(matrix.shape) ** 0.5
            matrix.data.mul_(1 - group["lr"] * DECAY).sub_(direction, alpha=group["lr"] * size)
