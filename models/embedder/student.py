"""The student as it is trained: a sum of token rows, two ternary feed-forward blocks, a projection.

That is a ternlight encoder whose first attention takes the mean of the tokens and whose second is
silent (see ternlight.py). After the mean every token is the same, so training computes the blocks
once for a text, not once for each token.
"""

import torch
from torch import Tensor
from torch.nn import functional

WIDTH, HEADS, INNER, LAYERS, OUTPUT = 256, 4, 1536, 2, 384
EPSILON = 1e-5
# With this unit, a bias of 1 is about as large as a product.
BIAS_UNIT = 4
# Outputs, inputs and first scale. A block starts almost silent.
MATRICES = {"up": (INNER, WIDTH, 1.5), "down": (WIDTH, INNER, 0.1)}
# Without instructions for it, bfloat16 is many times slower than float32.
PRODUCT_TYPE = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32

Weights = dict[str, Tensor]


def initial_layer() -> Weights:
    weights = {"gain": torch.ones(WIDTH), "shift": torch.zeros(WIDTH), "bias": torch.zeros(INNER)}
    for name, (outputs, inputs, scale) in MATRICES.items():
        weights[name] = torch.randn(outputs, inputs)
        weights[f"{name}.log_scale"] = torch.tensor(scale / inputs**0.5).log()
    return weights


def ternary_codes(matrix: Tensor) -> Tensor:
    return (matrix / (1.2 * matrix.abs().mean())).round().clamp(-1, 1)


def standardize(x: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], eps=EPSILON)


def linear(x: Tensor, weights: Weights, name: str) -> Tensor:
    """Leaves out the rounding of `x` to int8, which is too slight to be worth training for."""
    shadow = weights[name] / weights[name].detach().abs().mean()
    codes = shadow + (ternary_codes(shadow) - shadow).detach()
    x = standardize(x)
    product = functional.linear(x.to(PRODUCT_TYPE), codes.to(PRODUCT_TYPE)).float()
    if name == "up":
        # The format adds a bias before it undoes the rounding's scale, which is the largest input.
        product = product + weights["bias"] * BIAS_UNIT * x.abs().amax(-1, keepdim=True)
    return product * weights[f"{name}.log_scale"].exp()


def forward(sums: Tensor, head: Weights, layers: list[Weights]) -> Tensor:
    """From each text's sum of token rows to its unit vector."""
    x = standardize(sums)
    for layer in layers:
        inner = linear(standardize(x) * layer["gain"] + layer["shift"], layer, "up")
        x = x + linear(functional.gelu(inner), layer, "down")
    projected = functional.linear(standardize(x) / WIDTH**0.5, head["projection"], head["bias"])
    return functional.normalize(projected)
