"""all-MiniLM-L6-v2: its tokenizer, and its forward pass in float32."""

from collections import defaultdict
from collections.abc import Iterator

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

NAME = "sentence-transformers/all-MiniLM-L6-v2"
LAYERS, HEADS, WIDTH = 6, 12, 384
BATCH_TOKENS = 768

Linear = tuple[Tensor, Tensor]
Norm = tuple[Tensor, Tensor]


def tokenize(texts: list[str]) -> list[list[int]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(NAME, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]


def norm(x: Tensor, weights: Norm) -> Tensor:
    return functional.layer_norm(x, (WIDTH,), *weights, eps=1e-12)


def block(x: Tensor, linears: list[Linear], norms: list[Norm]) -> Tensor:
    """`x` is [texts, tokens, width], and so is the result."""
    rows = x.flatten(0, 1)
    qkv = (
        functional.linear(rows, *linears[0]).view(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4)
    )
    heads = functional.scaled_dot_product_attention(*qkv.unbind())
    h = norm(
        rows + functional.linear(heads.transpose(1, 2).reshape_as(rows), *linears[1]), norms[0]
    )
    inner = functional.gelu(functional.linear(h, *linears[2]))
    return norm(h + functional.linear(inner, *linears[3]), norms[1]).view_as(x)


def batches_of(texts: list[list[int]]) -> Iterator[list[int]]:
    """Indices of texts of one length, which need no padding."""
    by_length = defaultdict(list)
    for index, ids in enumerate(texts):
        by_length[len(ids)].append(index)
    for length, indices in by_length.items():
        count = BATCH_TOKENS // length
        yield from (indices[at : at + count] for at in range(0, len(indices), count))


class Teacher:
    def __init__(self) -> None:
        stored = load_file(hf_hub_download(NAME, "model.safetensors"))

        def linear_of(*names: str) -> Linear:
            matrix = torch.cat([stored[f"{name}.weight"] for name in names])
            bias = torch.cat([stored[f"{name}.bias"] for name in names])
            return matrix, bias

        def norm_of(name: str) -> Norm:
            return stored[f"{name}.LayerNorm.weight"], stored[f"{name}.LayerNorm.bias"]

        def layer_of(at: str) -> tuple[list[Linear], list[Norm]]:
            qkv = linear_of(*(f"{at}.attention.self.{name}" for name in ("query", "key", "value")))
            rest = ("attention.output", "intermediate", "output")
            linears = [qkv, *(linear_of(f"{at}.{name}.dense") for name in rest)]
            return linears, [norm_of(f"{at}.attention.output"), norm_of(f"{at}.output")]

        self.table = stored["embeddings.word_embeddings.weight"]
        segment = stored["embeddings.token_type_embeddings.weight"][0]
        self.positions = stored["embeddings.position_embeddings.weight"] + segment
        self.first_norm = norm_of("embeddings")
        self.layers = [layer_of(f"encoder.layer.{index}") for index in range(LAYERS)]

    def states(self, ids: Tensor) -> Tensor:
        x = norm(self.table[ids] + self.positions[: ids.shape[1]], self.first_norm)
        for layer in self.layers:
            x = block(x, *layer)
        return x

    def embed(self, texts: list[list[int]]) -> Tensor:
        vectors = torch.empty(len(texts), WIDTH)
        for batch in batches_of(texts):
            vectors[batch] = self.states(torch.tensor([texts[index] for index in batch])).mean(1)
        return functional.normalize(vectors)
