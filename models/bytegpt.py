"""ByteGPT: GPT-2 over bytes, with the erf GELU and an output matrix of its own."""

import struct

import torch
from torch import Tensor
from torch.nn import functional

from network import VOCABULARY, Network, Weights, affine, float_bytes, gain_and_shift

WIDTH = 64
LAYERS = 5
HEADS = 4
BLOCK = 128


def initial_weights() -> Weights:
    """In the order of the file."""
    weights = {
        "token_embd.weight": torch.randn(VOCABULARY, WIDTH) * 0.3,
        "position_embd.weight": torch.randn(BLOCK, WIDTH) * 0.1,
    }
    for n in range(LAYERS):
        weights |= gain_and_shift(f"blk.{n}.attn_norm", WIDTH)
        weights |= affine(f"blk.{n}.attn_qkv", 3 * WIDTH, WIDTH, 0.6)
        weights |= affine(f"blk.{n}.attn_output", WIDTH, WIDTH, 0.1)
        weights |= gain_and_shift(f"blk.{n}.ffn_norm", WIDTH)
        weights |= affine(f"blk.{n}.ffn_up", 4 * WIDTH, WIDTH, 0.6)
        weights |= affine(f"blk.{n}.ffn_down", WIDTH, 4 * WIDTH, 0.1)
    weights |= gain_and_shift("output_norm", WIDTH)
    return weights | {"output.weight": torch.randn(VOCABULARY, WIDTH) * 0.02}


def logits(weights: Weights, ids: Tensor) -> Tensor:
    def linear(x: Tensor, name: str) -> Tensor:
        return functional.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    def norm(x: Tensor, name: str) -> Tensor:
        return functional.layer_norm(x, [WIDTH], weights[f"{name}.weight"], weights[f"{name}.bias"])

    rows = ids.shape[1]
    future = torch.full((rows, rows), -torch.inf).triu(1)
    x = functional.embedding(ids, weights["token_embd.weight"])
    x = x + weights["position_embd.weight"][:rows]
    for n in range(LAYERS):
        qkv = linear(norm(x, f"blk.{n}.attn_norm"), f"blk.{n}.attn_qkv")
        q, k, v = (part.transpose(1, 2) for part in qkv.unflatten(2, (3, HEADS, -1)).unbind(2))
        # Spelled out, because PyTorch's fused attention is slow to differentiate in bfloat16.
        mixed = (q * (WIDTH / HEADS) ** -0.5 @ k.mT + future.to(q.dtype)).softmax(3) @ v
        x = x + linear(mixed.transpose(1, 2).flatten(2), f"blk.{n}.attn_output")
        up = linear(norm(x, f"blk.{n}.ffn_norm"), f"blk.{n}.ffn_up")
        x = x + linear(functional.gelu(up), f"blk.{n}.ffn_down")
    return linear(norm(x, "output_norm"), "output")


def file_bytes(weights: Weights) -> bytes:
    header = struct.pack("<5I", VOCABULARY, WIDTH, LAYERS, HEADS, BLOCK)
    return header + b"".join(map(float_bytes, weights.values()))


NETWORK = Network(
    window=BLOCK,
    padding=b"",
    batch=16,
    steps=11000,
    initial_weights=initial_weights,
    logits=logits,
    file_bytes=file_bytes,
)
