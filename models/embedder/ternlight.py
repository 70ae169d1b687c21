"""Writes a ternlight `.bin` with an int4 table, and runs one just as the format defines it."""

import base64
import hashlib
import struct
from pathlib import Path

import student
import torch
from student import EPSILON, HEADS, INNER, LAYERS, OUTPUT, WIDTH, Weights
from texts import TOKEN_LIMIT
from torch import Tensor
from torch.nn import functional

VOCABULARY = 30_522
SQUARE = WIDTH, WIDTH
# BitLinear scales a token's largest input to this.
INPUT_PEAK = 128
HEADER = struct.Struct("<4sHBBIHBBHHH10x")
BIASED = ("out", "up", "down")
# A norm divides by sqrt(variance + 1e-5), so it is linear for values this small. That keeps the
# rows' lengths, and "the" counts for less in the mean than a rare word does.
SMALL = 1e-4


def header(inner: int) -> bytes:
    return HEADER.pack(
        b"TERN", 1, 3, 0, VOCABULARY, WIDTH, LAYERS, HEADS, inner, OUTPUT, TOKEN_LIMIT
    )


def layer_parts(inner: int) -> dict[str, tuple[int, int] | None]:
    """In the file's order: each matrix's outputs and inputs, and None for a norm."""
    return {
        **{"norm1": None, "query": SQUARE, "key": SQUARE, "value": SQUARE, "out": SQUARE},
        **{"norm2": None, "up": (inner, WIDTH), "down": (WIDTH, inner)},
    }


def floats(values: Tensor) -> bytes:
    return bytes(values.detach().numpy().astype("<f4").tobytes())


def packed(codes: Tensor, bits: int) -> bytes:
    fields = codes.long().reshape(-1, 8 // bits) << torch.arange(0, 8, bits)
    return bytes(fields.sum(1).byte().numpy().tobytes())


def matrix(codes: Tensor, scale: Tensor | float) -> bytes:
    """Without the bias that follows some."""
    return packed(codes % 3, 2) + floats(torch.ones(1) / scale)


def attention(passed: Tensor) -> bytes:
    """Zero queries and keys attend evenly, so this adds `passed` times the standardized mean."""
    first_norm = floats(torch.full((WIDTH,), EPSILON**0.5)) + floats(torch.zeros(WIDTH))
    even = matrix(torch.zeros(SQUARE), 1) * 2
    out = matrix(passed, 1) + floats(torch.zeros(WIDTH))
    return first_norm + even + matrix(passed, 1 / SMALL) + out


def write(model: list[Weights]) -> bytes:
    table, head, *layers = model
    if not table["scales"].all():
        raise ValueError("Cannot write the model: its table is not rounded; let train.py finish")
    codes, scales = (functional.pad(table[name][1:], (0, 0, 1, 0)) for name in ("codes", "scales"))
    parts = [header(INNER), packed(codes % 16, 4), floats(scales * SMALL)]
    for layer, passed in zip(layers, (torch.eye(WIDTH), torch.zeros(SQUARE)), strict=True):
        parts += [attention(passed), floats(layer["gain"]), floats(layer["shift"])]
        biases = layer["bias"] * student.BIAS_UNIT * INPUT_PEAK, torch.zeros(WIDTH)
        for name, bias in zip(student.MATRICES, biases, strict=True):
            scale = layer[f"{name}.log_scale"].exp()
            parts += [matrix(student.ternary_codes(layer[name]), scale), floats(bias)]
    final_norm = torch.full((WIDTH,), WIDTH**-0.5), torch.zeros(WIDTH)
    body = b"".join([*parts, *map(floats, (*final_norm, head["projection"], head["bias"]))])
    return body + hashlib.sha256(body).digest()


def standardize(x: Tensor) -> Tensor:
    return (x - x.mean(-1, keepdim=True)) / (x.var(-1, correction=0, keepdim=True) + EPSILON).sqrt()


def norm(x: Tensor, gain: Tensor, shift: Tensor) -> Tensor:
    return standardize(x) * gain + shift


def bit_linear(x: Tensor, codes: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    u = standardize(x)
    s = INPUT_PEAK / u.abs().amax(-1, keepdim=True).clamp(min=1e-5)
    a = (u.sign() * ((u * s).abs() + 0.5).floor()).clamp(-128, 127)
    return (a @ codes.T + bias) / (scale * s)


class Model:
    """Shares no arithmetic with the student, so its figures are those of the file."""

    def __init__(self, file: bytes) -> None:
        *_, inner, _, _ = HEADER.unpack_from(file)
        if not file.startswith(header(inner)) or hashlib.sha256(file[:-32]).digest() != file[-32:]:
            raise ValueError("Cannot read the model: wrong header or checksum; export it again")
        self.rest = memoryview(file)[HEADER.size : -32]
        nibbles = self.fields(VOCABULARY, WIDTH, 4)
        self.table = ((nibbles ^ 8) - 8) * self.floats(VOCABULARY)[:, None]
        self.shapes = layer_parts(inner)
        self.layers = [{name: self.part(name) for name in self.shapes} for _ in range(LAYERS)]
        self.final_norm = self.part("norm1")
        self.projection = self.floats(OUTPUT * WIDTH).view(OUTPUT, WIDTH), self.floats(OUTPUT)

    def take(self, size: int) -> Tensor:
        taken, self.rest = self.rest[:size], self.rest[size:]
        return torch.frombuffer(bytearray(taken), dtype=torch.uint8)

    def floats(self, count: int) -> Tensor:
        return self.take(4 * count).view(torch.float32)

    def fields(self, rows: int, columns: int, bits: int) -> Tensor:
        shifted = self.take(rows * columns * bits // 8)[:, None] >> torch.arange(0, 8, bits)
        return (shifted % 2**bits).view(rows, columns)

    def part(self, name: str) -> tuple[Tensor, ...]:
        if not (shape := self.shapes[name]):
            return self.floats(WIDTH), self.floats(WIDTH)
        outputs, inputs = shape
        codes = torch.tensor([0.0, 1, -1, 0])[self.fields(outputs, inputs, 2)]
        return codes, self.floats(1), self.floats(outputs) if name in BIASED else torch.zeros(1)

    def embed(self, ids: list[int]) -> Tensor:
        x = self.table[ids]
        for w in self.layers:
            h = norm(x, *w["norm1"])
            q, k, v = (
                bit_linear(h, *w[name]).view(len(ids), HEADS, -1).transpose(0, 1)
                for name in ("query", "key", "value")
            )
            heads = (q @ k.mT / (WIDTH // HEADS) ** 0.5).softmax(-1) @ v
            x = x + bit_linear(heads.transpose(0, 1).flatten(1), *w["out"])
            inner = functional.gelu(bit_linear(norm(x, *w["norm2"]), *w["up"]))
            x = x + bit_linear(inner, *w["down"])
        mean = norm(x, *self.final_norm).mean(0)
        return functional.normalize(functional.linear(mean, *self.projection), dim=0)


def read(path: Path) -> Model:
    """From the base64 file that export.py writes."""
    return Model(base64.b64decode(path.read_text()))
