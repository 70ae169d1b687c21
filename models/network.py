"""What the two networks have in common."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

VOCABULARY = 256

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Network:
    window: int
    """The bytes that one pass sees."""
    padding: bytes
    """What fills the window on the left of a short prompt, if anything does."""
    batch: int
    steps: int
    initial_weights: Callable[[], Weights]
    logits: Callable[[Weights, Tensor], Tensor]
    """From ids [windows, rows] to logits [windows, rows, 256]."""
    file_bytes: Callable[[Weights], bytes]


def affine(name: str, outputs: int, inputs: int, scale: float = 1.0) -> Weights:
    weight = torch.randn(outputs, inputs) * scale / inputs**0.5
    return {f"{name}.weight": weight, f"{name}.bias": torch.zeros(outputs)}


def gain_and_shift(name: str, width: int) -> Weights:
    return {f"{name}.weight": torch.ones(width), f"{name}.bias": torch.zeros(width)}


def float_bytes(values: Tensor) -> bytes:
    return bytes(values.detach().numpy().astype("<f4").tobytes())
