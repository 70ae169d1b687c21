"""CLM: dilated convolutions and a mixture of experts, trained through its int4 rounding."""

import struct

import torch
from torch import Tensor
from torch.nn import functional

from network import VOCABULARY, Network, Weights, affine, float_bytes, gain_and_shift

WIDTH = 256
TAPS = 3
TRUNK = [f"trunk.{n}" for n in range(3)]
TRUNK_NORMS = [f"trunk_norm.{n}" for n in range(len(TRUNK))]
EXPERTS = [f"expert.{n}" for n in range(2)]
CONVOLUTIONS = ["stem", *TRUNK, *EXPERTS]
BLOCKS = [*CONVOLUTIONS, "router", "output"]
# Sixteen levels round a normal distribution best when they are about a third of a deviation apart.
STEP_PER_DEVIATION = 0.36


def initial_weights() -> Weights:
    """A convolution's columns are [taps, inputs] here, which is faster, and the reverse on disk."""
    weights = {"token_embd.weight": torch.randn(VOCABULARY, WIDTH)}
    for name in CONVOLUTIONS:
        weights |= affine(name, WIDTH, TAPS * WIDTH)
    for name in [*TRUNK_NORMS, "output_norm"]:
        weights |= gain_and_shift(name, WIDTH)
    weights |= affine("router", len(EXPERTS), WIDTH, 0.1)
    return weights | affine("output", VOCABULARY, WIDTH, 0.1)


def quantize(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Codes from -8 to 7, and a scale for each row."""
    matrix = matrix.detach()
    scales = matrix.norm(dim=1, keepdim=True) * (STEP_PER_DEVIATION / matrix.shape[1] ** 0.5)
    return (matrix / scales).round_().clamp_(-8, 7), scales


def logits(weights: Weights, ids: Tensor) -> Tensor:
    def linear(x: Tensor, name: str) -> Tensor:
        exact = weights[f"{name}.weight"]
        codes, scales = quantize(exact)
        # The values are the rounded ones, and the gradient reaches the exact ones unchanged.
        rounded = exact + (codes * scales - exact.detach())
        return functional.linear(x, rounded, weights[f"{name}.bias"])

    def taps(x: Tensor, dilation: int) -> Tensor:
        delays = (dilation * tap for tap in reversed(range(TAPS)))
        return torch.cat([functional.pad(x, (0, 0, delay, -delay)) for delay in delays], 2)

    def norm(x: Tensor, name: str) -> Tensor:
        gain, shift = (weights[f"{name}.{part}"].to(x.dtype) for part in ("weight", "bias"))
        if not gain.requires_grad:
            return functional.layer_norm(x, x.shape[1:]) * gain + shift
        # A model would learn to read its targets from its own window's statistics, and then write
        # badly. In training each window gets those of its neighbour in the batch.
        mean, squares = (each.mean((1, 2), True, dtype=torch.float32) for each in (x, x * x))
        mean, factor = mean.roll(1, 0), (squares - mean * mean + 1e-5).rsqrt().roll(1, 0)
        scale = factor * gain
        return torch.addcmul((shift - mean * scale).to(x.dtype), x, scale.to(x.dtype))

    x = linear(taps(functional.embedding(ids, weights["token_embd.weight"]), 1), "stem")
    for n, (name, norm_name) in enumerate(zip(TRUNK, TRUNK_NORMS, strict=True)):
        x = x + functional.gelu(norm(linear(taps(x, 2**n), name), norm_name))
    shares, seen = linear(x, "router").softmax(2).split(1, 2), taps(x, 1)
    mixed = sum(
        share * functional.gelu(linear(seen, name))
        for share, name in zip(shares, EXPERTS, strict=True)
    )
    return linear(norm(mixed, "output_norm"), "output")


def block_bytes(weights: Weights, name: str) -> bytes:
    codes, scales = quantize(weights[f"{name}.weight"])
    if name in CONVOLUTIONS:
        codes = codes.unflatten(1, (TAPS, WIDTH)).transpose(1, 2).flatten(1)
    nibbles = (codes.flatten() + 8).to(torch.uint8)
    packed = bytes((nibbles[0::2] | nibbles[1::2] << 4).tolist())
    return struct.pack("<2I", *codes.shape) + packed + float_bytes(scales)


def file_bytes(weights: Weights) -> bytes:
    vectors = [
        "token_embd.weight",
        *(f"{name}.bias" for name in BLOCKS),
        *(f"{name}.{part}" for part in ("weight", "bias") for name in TRUNK_NORMS),
        "output_norm.weight",
        "output_norm.bias",
    ]
    parts = [b"CLM\x01", bytes([len(BLOCKS)]), *(block_bytes(weights, name) for name in BLOCKS)]
    parts += [b"CLMX", bytes([len(vectors)])]
    for name in vectors:
        parts += [struct.pack("<I", weights[name].numel()), float_bytes(weights[name])]
    return b"".join(parts)


NETWORK = Network(
    window=24,
    padding=b" ",
    batch=128,
    steps=3000,
    initial_weights=initial_weights,
    logits=logits,
    file_bytes=file_bytes,
)
