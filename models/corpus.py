"""Turns the Debian package r-cran-janeaustenr into training text and held-out text."""

import argparse
import hashlib
import re
import struct
import unicodedata
import zlib
from collections.abc import Iterator
from pathlib import Path

DATABASE = "usr/lib/R/site-library/janeaustenr/data/Rdata.rdb"
SHA256 = "8fb5198960d0da724b1562f96e4221e5c1b41ff455000280b02c55980c3d8f21"
HELD_OUT_TITLE = "Persuasion"
EXCERPT_BYTES = 30_000
HEADING = re.compile(r"((chapter|volume) \w+|finis|the end|[* ]+)", re.IGNORECASE)


def lines_of(vector: bytes) -> Iterator[str]:
    """The strings of a character vector in R's serialization, version 3."""
    (count,) = struct.unpack_from(">I", vector, 27)
    at = 31
    for _ in range(count):
        (length,) = struct.unpack_from(">I", vector, at + 4)
        at += 8 + length
        yield vector[at - length : at].decode(errors="ignore")


def novels_of(database: bytes) -> Iterator[str]:
    """Each entry of an R database is a 4-byte length and a zlib stream."""
    while database:
        stream = zlib.decompressobj()
        yield "\n".join(lines_of(stream.decompress(database[4:])))
        database = stream.unused_data


def prose_of(novel: str) -> str:
    """The story in ASCII, a paragraph to a line, without headings or marks of emphasis."""
    story = re.split(r"^chapter (?:1|I)$", novel, maxsplit=1, flags=re.IGNORECASE | re.MULTILINE)[1]
    # Northanger Abbey ends with notes that are an editor's, not the author's.
    story = story.split("*Vide a letter")[0].replace("_", "")
    story = unicodedata.normalize("NFKD", story).encode("ascii", "ignore").decode()
    paragraphs = (" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", story))
    return "".join(f"{text}\n\n" for text in paragraphs if text and not HEADING.fullmatch(text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="the folder that the package was unpacked in")
    parser.add_argument("work", type=Path, help="where the texts go")
    arguments = parser.parse_args()

    database = (arguments.package / DATABASE).read_bytes()
    if hashlib.sha256(database).hexdigest() != SHA256:
        parser.error(f"{DATABASE} is not that of r-cran-janeaustenr 1.0.0-1")
    prose = {novel.split("\n")[0]: prose_of(novel) for novel in novels_of(database)}
    held_out = prose.pop(HELD_OUT_TITLE)
    excerpt = held_out[: held_out.rindex("\n\n", 0, EXCERPT_BYTES) + 1]

    arguments.work.mkdir(parents=True, exist_ok=True)
    texts = {"train": "".join(prose.values()), "held_out": held_out, "excerpt": excerpt}
    for name, text in texts.items():
        (arguments.work / f"{name}.txt").write_bytes(text.encode())
        print(f"{name}.txt: {len(text):,} bytes")


if __name__ == "__main__":
    main()
