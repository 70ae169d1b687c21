"""Writes the benchmark models: random weights at real shapes, quantized by llama.cpp.

Needs the `gguf` and `numpy` packages, and about 7 GB of disk.
"""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    heads: int
    kv_heads: int
    feed_forward: int
    vocabulary: int


MODELS = {
    "135m": (Shape(576, 30, 9, 3, 1536, 49152), ["q8_0", "q4_0"]),
    "1b": (Shape(2048, 16, 32, 8, 8192, 128256), ["q8_0", "q4_0", "q4_k_m", "tq2_0"]),
}


def write_f16(path: Path, shape: Shape) -> None:
    """A Llama with tied embeddings and no tokenizer."""
    writer = gguf.GGUFWriter(path, "llama", use_temp_file=True)
    head_width = shape.width // shape.heads
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.width)
    writer.add_block_count(shape.layers)
    writer.add_feed_forward_length(shape.feed_forward)
    writer.add_head_count(shape.heads)
    writer.add_head_count_kv(shape.kv_heads)
    writer.add_rope_dimension_count(head_width)
    writer.add_rope_freq_base(100_000)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(shape.vocabulary)
    writer.add_tokenizer_model("none")
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)

    rng = np.random.default_rng(0)

    def matrix(name: str, outputs: int, inputs: int) -> None:
        values = 0.02 * rng.standard_normal((outputs, inputs), dtype=np.float32)
        writer.add_tensor(f"{name}.weight", values.astype(np.float16))

    def norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", np.ones(shape.width, dtype=np.float32))

    matrix("token_embd", shape.vocabulary, shape.width)
    for layer in range(shape.layers):
        block = f"blk.{layer}"
        norm(f"{block}.attn_norm")
        matrix(f"{block}.attn_q", shape.width, shape.width)
        matrix(f"{block}.attn_k", shape.kv_heads * head_width, shape.width)
        matrix(f"{block}.attn_v", shape.kv_heads * head_width, shape.width)
        matrix(f"{block}.attn_output", shape.width, shape.width)
        norm(f"{block}.ffn_norm")
        matrix(f"{block}.ffn_gate", shape.feed_forward, shape.width)
        matrix(f"{block}.ffn_up", shape.feed_forward, shape.width)
        matrix(f"{block}.ffn_down", shape.width, shape.feed_forward)
    norm("output_norm")

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    parser.add_argument("--llama-quantize", required=True, metavar="PATH")
    args = parser.parse_args()

    args.out_dir.mkdir(parents=True, exist_ok=True)
    for name, (shape, formats) in MODELS.items():
        with tempfile.TemporaryDirectory(dir=args.out_dir) as scratch:
            source = Path(scratch, "f16.gguf")
            write_f16(source, shape)
            for weight_format in formats:
                target = args.out_dir / f"{name}-{weight_format}.gguf"
                subprocess.run([args.llama_quantize, source, target, weight_format], check=True)


if __name__ == "__main__":
    main()
