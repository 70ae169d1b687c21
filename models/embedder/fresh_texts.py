"""Makes new training texts, and keeps those that will teach a model the most for their length."""

import argparse
import random
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import teacher
import ternlight
import torch
from prepare import read_texts, write_lines
from sources import SOURCES
from texts import TOKEN_LIMIT, Text, passages, split_of, word_bag
from torch import Tensor

SHORT_SHARDS, SHORT_TEXTS = 40, 16_384
WHOLE_SHARDS, WHOLE_TEXTS = 12, 6_144
LEAST_WHOLE_WORDS = 8
CANDIDATES_EACH = 4
# So many are kept whatever their worth, since long texts and common words need teaching too.
UNCHOSEN_SHARE = 0.1
# What a row knows from the teacher's own table, counted in texts that are that token alone.
PRIOR_EVIDENCE = 1.0

Pools = dict[str, list[str]]


def training_passages(root: Path, draw: random.Random) -> Pools:
    """All of each source's training documents, with no limit, less what held-out ones repeat."""
    found: Pools = {}
    for name, source in SOURCES.items():
        kept: list[str] = []
        held_out: set[str] = set()
        for document in source.documents(root):
            texts = [text for part in document for text in passages(part, draw)]
            if split_of(document) == "train":
                kept += texts
            else:
                held_out.update(texts)
        found[name] = [text for text in dict.fromkeys(kept) if text not in held_out]
    return found


def candidate(pool: list[str], draw: random.Random) -> str:
    """A passage, some words out of one, or the start of one and the end of another."""
    words, kind = draw.choice(pool).split(), draw.random()
    if kind < 0.3:
        return " ".join(words)
    if kind < 0.6:
        length = draw.randint(3, 12)
        start = draw.randint(0, max(0, len(words) - length))
        return " ".join(words[start : start + length])
    ending = draw.choice(pool).split()[-draw.randint(2, 6) :]
    return " ".join(words[: draw.randint(2, 6)] + ending)


def shares_in(texts: list[list[int]], weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For every token of the texts: its id, its text, and its share of that text's vector."""
    ids = torch.tensor([token for text in texts for token in text])
    owners = torch.repeat_interleave(torch.tensor([len(text) for text in texts]))
    totals = torch.zeros(len(texts)).index_add_(0, owners, weights[ids])
    return ids, owners, weights[ids] / totals[owners]


def evidence_in(texts: list[list[int]], weights: Tensor) -> Tensor:
    ids, _, shares = shares_in(texts, weights)
    return torch.zeros(len(weights)).index_add_(0, ids, shares)


def short_shards(
    pools: Pools, known: list[Text], table: Tensor, draw: random.Random
) -> Iterator[list[str]]:
    """A row's error falls as one over its evidence, and matters as much as its token is used."""
    seen = {word_bag(text.text) for text in known}
    weights = table.square().sum(1)
    train = [text for text in known if text.split == "train"]
    evidence = evidence_in([text.ids for text in train], weights)
    use, evidence = evidence, evidence + PRIOR_EVIDENCE
    mix = [pools[text.source] for text in train if text.source in pools]
    unchosen = int(UNCHOSEN_SHARE * SHORT_TEXTS)

    def candidates() -> Iterator[str]:
        while True:
            text = candidate(draw.choice(mix), draw)
            if word_bag(text) not in seen:
                yield text

    while True:
        drawn = islice(candidates(), CANDIDATES_EACH * SHORT_TEXTS)
        texts = list({word_bag(text): text for text in drawn}.values())
        tokens = teacher.tokenize(texts)
        ids, owners, shares = shares_in(tokens, weights)
        gains = use[ids] * (1 / evidence[ids] - 1 / (evidence[ids] + shares))
        lengths = owners.bincount()
        worth = torch.zeros(len(texts)).index_add_(0, owners, gains) / lengths
        worth[:unchosen] = torch.inf
        best = worth.where(lengths <= TOKEN_LIMIT, 0).topk(SHORT_TEXTS)
        chosen = best.indices.sort().values.tolist()
        evidence = evidence + evidence_in([tokens[index] for index in chosen], weights)
        seen.update(word_bag(texts[index]) for index in chosen)
        yield [texts[index] for index in chosen]


def whole_shards(pools: Pools, known: list[Text], draw: random.Random) -> Iterator[list[str]]:
    """Unused passages, at most twice a source's limit. Short texts alone make long ones worse."""
    seen = {word_bag(text.text) for text in known}
    texts: list[str] = []
    for name, pool in pools.items():
        bags = {word_bag(text): text for text in pool if text.count(" ") + 1 >= LEAST_WHOLE_WORDS}
        unused = [text for bag, text in bags.items() if bag not in seen]
        # What WordNet has left is only its definitions cut in another place.
        if not name.startswith("wordnet"):
            texts += draw.sample(unused, min(2 * SOURCES[name].limit, len(unused)))
    draw.shuffle(texts)
    tokens = teacher.tokenize(texts)
    fitting = [text for text, ids in zip(texts, tokens, strict=True) if len(ids) <= TOKEN_LIMIT]
    return (fitting[at : at + WHOLE_TEXTS] for at in range(0, len(fitting), WHOLE_TEXTS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the folder that the packages were unpacked in")
    parser.add_argument("work", type=Path, help="the folder that prepare.py filled")
    parser.add_argument("model", type=Path, help="the model to improve, as export.py wrote it")
    arguments = parser.parse_args()

    splits = ("train", "validation", "test")
    known = [text for split in splits for text in read_texts(arguments.work, split)]
    table = ternlight.read(arguments.model).table
    draw = random.Random(len(known))
    pools = training_passages(arguments.root, draw)
    short = islice(short_shards(pools, known, table, draw), SHORT_SHARDS)
    whole = islice(whole_shards(pools, known, random.Random(len(known))), WHOLE_SHARDS)
    for index, texts in enumerate(chain(short, whole)):
        write_lines(arguments.work / f"train-fresh-{index:02}.txt", texts)


if __name__ == "__main__":
    main()
