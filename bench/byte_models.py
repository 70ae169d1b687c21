"""Generation speed beside anima's NumPy decoder, on random weights at real sizes.

Needs `deno` on PATH, and the `numpy` and `threadpoolctl` packages.
"""

import argparse
import importlib
import re
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import threadpoolctl

ROOT = Path(__file__).resolve().parent.parent
PROMPT = "Once upon"
WIDTH, VOCABULARY = 768, 256
TOP_K, TEMPERATURE, SEED = 8, 0.8, 1
random = np.random.default_rng(1)


def floats(count: int, mean: float = 0) -> bytes:
    return random.normal(mean, 0.02, count).astype("<f4").tobytes()


def clm_file(taps: int = 3, experts: int = 2) -> bytes:
    """One trunk layer, like the published model of this width."""

    def block(rows: int, columns: int) -> bytes:
        codes = random.bytes(rows * columns // 2)
        return struct.pack("<II", rows, columns) + codes + np.full(rows, 0.005, "<f4").tobytes()

    def vector(count: int, mean: float = 0) -> bytes:
        return struct.pack("<I", count) + floats(count, mean)

    blocks = [block(WIDTH, WIDTH * taps) for _ in range(2 + experts)]
    blocks += [block(experts, WIDTH), block(VOCABULARY, WIDTH)]
    vectors = [vector(VOCABULARY * WIDTH), *(vector(WIDTH) for _ in range(2 + experts))]
    vectors += [vector(experts), vector(VOCABULARY), *[vector(WIDTH, 1), vector(WIDTH)] * 2]
    parts = [b"CLM\x01", bytes([len(blocks)]), *blocks, b"CLMX", bytes([len(vectors)]), *vectors]
    return b"".join(parts)


def bytegpt_file(layers: int = 12, heads: int = 12, block: int = 512) -> bytes:
    def norm() -> bytes:
        return floats(WIDTH, 1) + floats(WIDTH)

    parts = [struct.pack("<5I", VOCABULARY, WIDTH, layers, heads, block)]
    parts.append(floats((VOCABULARY + block) * WIDTH))
    for _ in range(layers):
        parts += [norm(), floats(4 * WIDTH * (WIDTH + 1)), norm(), floats((8 * WIDTH + 5) * WIDTH)]
    return b"".join([*parts, norm(), floats(VOCABULARY * WIDTH)])


def troodon_rate(path: Path, count: int, flags: list[str]) -> float:
    """The rate that `run` reports, which leaves out loading and the first byte."""
    sampling = f"--top-k {TOP_K} --temperature {TEMPERATURE} --seed {SEED} --max-tokens {count}"
    command = ["deno", "run", "-A", "src/cli/main.ts", "run", PROMPT, "-m", str(path)]
    command += [*sampling.split(), *flags]
    report = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stderr
    return float(re.findall(rb"new at (\d+)/s", report)[0])


def anima_rate(generate: Callable[[int], object], count: int) -> float:
    """The same for anima: the time of one byte is taken from that of many."""
    seconds = []
    for length in (1, count):
        began = time.perf_counter()
        generate(length)
        seconds.append(time.perf_counter() - began)
    return (count - 1) / (seconds[1] - seconds[0])


def compare(name: str, path: Path, count: int, generate: Callable[[int], object]) -> None:
    generate(2)
    modes: tuple[list[str], ...] = ([], ["--quantize", "q8_0"])
    rounds = [
        [anima_rate(generate, count), *(troodon_rate(path, count, flags) for flags in modes)]
        for _ in range(5)
    ]
    peer, exact, quantized = (statistics.median(column) for column in zip(*rounds, strict=True))
    cells = [f"{rate:.0f} | {rate / peer:.1f}" for rate in (exact, quantized)]
    print(f"| {name} | {peer:.1f} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("core", type=Path, help="the folder anima_py/core of anima-python 0.13.1")
    sys.path.insert(0, str(parser.parse_args().core))
    anima = importlib.import_module("decode")
    for pool in threadpoolctl.threadpool_info():
        print(f"{pool['internal_api']}, {pool.get('architecture')}, {pool['num_threads']} threads")

    print("| Model | anima | Exact | Ratio | q8_0 | Ratio |\n|" + " --- |" * 6)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        path.write_bytes(clm_file())
        weights = anima.clm_load_weights(str(path))
        sampling = (TOP_K, TEMPERATURE, SEED)
        compare(
            "CLM",
            path,
            256,
            lambda n: anima.clm_decode_topk_sampled_W(weights, PROMPT, n, *sampling),
        )
        path.write_bytes(bytegpt_file())
        weights = anima.bg_load(str(path))
        compare(
            "ByteGPT",
            path,
            128,
            lambda n: anima.bytegpt_decode_topk_sampled_W(weights, PROMPT, n, *sampling),
        )


if __name__ == "__main__":
    main()
