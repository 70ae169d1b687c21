"""Trains, exports or evaluates one of the demonstration models."""

import argparse
import base64
import math
import time
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

import bytegpt
import clm
from network import VOCABULARY, Network, Weights

NETWORKS = {"bytegpt": bytegpt.NETWORK, "clm": clm.NETWORK}
SEED = 1
WARM_UP_STEPS = 100
DECAY_SHARE = 0.7
CHECKPOINT_STEPS = 200
EVALUATION_WINDOWS = 1000
PROMPTS = [b"Once upon", b"It was a", b'"My dear']


def read_ids(path: Path) -> Tensor:
    return torch.frombuffer(bytearray(path.read_bytes()), dtype=torch.uint8).long()


def losses(logits: Tensor, targets: Tensor) -> Tensor:
    """In nats, as [windows, rows]."""
    flat = functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
    return flat.view_as(targets)


def optimizers_for(weights: Weights) -> list[torch.optim.Optimizer]:
    """Muon for the inner matrices, and Adam for tables, vectors and the two classifiers."""
    outer = ("token_embd", "position_embd", "router", "output")
    inner = [name for name in weights if weights[name].ndim == 2 and not name.startswith(outer)]
    rest = [weight for name, weight in weights.items() if name not in inner]
    return [
        torch.optim.Muon([weights[name] for name in inner], lr=0.02, weight_decay=0.02),
        torch.optim.Adam(rest, lr=0.004, betas=(0.9, 0.98), fused=True),
    ]


def train(network: Network, text: Path, checkpoint: Path) -> None:
    torch.manual_seed(SEED)
    saved = torch.load(checkpoint) if checkpoint.exists() else None
    weights = saved["weights"] if saved else network.initial_weights()
    optimizers = optimizers_for({name: weight.requires_grad_() for name, weight in weights.items()})
    if saved:
        for optimizer, state in zip(optimizers, saved["optimizers"], strict=True):
            optimizer.load_state_dict(state)

    windows = read_ids(text).unfold(0, network.window + 1, 1)
    # Drawn apart from the weights, so that a resumed run sees the batches of an unbroken one.
    order = torch.Generator().manual_seed(SEED)
    starts = torch.randint(len(windows), (network.steps, network.batch), generator=order)
    recent = []
    for step in range(saved["step"] if saved else 0, network.steps):
        batch = windows[starts[step]]
        with torch.autocast("cpu", torch.bfloat16):
            logits = network.logits(weights, batch[:, :-1])
        loss = losses(logits.float(), batch[:, 1:]).mean()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1.0)
        pace = min((step + 1) / WARM_UP_STEPS, 1, (1 - step / network.steps) / DECAY_SHARE)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = pace * optimizer.defaults["lr"]
            optimizer.step()
            optimizer.zero_grad()

        recent.append(loss.item())
        if (done := step + 1) % CHECKPOINT_STEPS == 0 or done == network.steps:
            states = [optimizer.state_dict() for optimizer in optimizers]
            partial = checkpoint.with_suffix(".tmp")
            torch.save({"step": done, "weights": weights, "optimizers": states}, partial)
            partial.replace(checkpoint)
            mean, seconds = sum(recent) / len(recent), time.process_time()
            print(f"step {done}/{network.steps}: loss {mean:.3f}, {seconds:.0f} s", flush=True)
            recent.clear()


def evaluate(network: Network, weights: Weights, text: Path) -> None:
    """Scores evenly spread windows, as `troodon eval` does for CLM, and their last rows alone."""
    ids, span = read_ids(text), network.window + 1
    stride = max(1, (len(ids) - span) // EVALUATION_WINDOWS)
    windows = ids.unfold(0, span, stride)[:EVALUATION_WINDOWS]
    logits = torch.cat([network.logits(weights, part[:, :-1]) for part in windows.split(50)])
    true, shuffled = (
        losses(logits, targets).clamp(max=-math.log(1e-6))
        for targets in (windows[:, 1:], windows[:, 1:].flip(1))
    )
    print(
        f"{text.name}, nats a byte: model {true.mean():.3f}, last row {true[:, -1].mean():.3f}, "
        f"shuffled {shuffled.mean():.3f}, uniform {math.log(VOCABULARY):.3f}"
    )


def sample(network: Network, weights: Weights, text: bytes) -> bytes:
    """Adds 300 bytes, drawn from the top 40 at a temperature of 0.8."""
    for _ in range(300):
        window = (network.padding * network.window + text)[-network.window :]
        top = network.logits(weights, torch.tensor([list(window)]))[0, -1].topk(40)
        text += bytes(top.indices[(top.values / 0.8).softmax(0).multinomial(1)].tolist())
    return text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["train", "export", "evaluate"])
    parser.add_argument("model", choices=NETWORKS)
    parser.add_argument("work", type=Path, help="holds the texts and the checkpoints")
    arguments = parser.parse_args()
    network, work = NETWORKS[arguments.model], arguments.work
    checkpoint = work / f"{arguments.model}.pt"
    torch.set_num_threads(1)
    if arguments.action == "train":
        return train(network, work / "train.txt", checkpoint)

    saved = torch.load(checkpoint)
    if saved["step"] != network.steps:
        parser.error(f"{checkpoint} is at step {saved['step']} of {network.steps}; train it first")
    torch.set_grad_enabled(False)
    if arguments.action == "export":
        data = network.file_bytes(saved["weights"])
        path = Path(__file__).with_name(f"{arguments.model}-demo.base64.txt")
        path.write_bytes(base64.b64encode(data) + b"\n")
        print(f"{path.name}: a file of {len(data):,} bytes")
    else:
        for name in ("train.txt", "held_out.txt", "excerpt.txt"):
            evaluate(network, saved["weights"], work / name)
        torch.manual_seed(SEED)
        for prompt in PROMPTS:
            print(sample(network, saved["weights"], prompt))


if __name__ == "__main__":
    main()
