"""Reads English paragraphs out of Debian packages that were unpacked into one folder."""

import gzip
import html
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from corpus import DATABASE, novels_of, prose_of

Documents = Iterator[list[str]]


def read(path: Path) -> str:
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix in (".gz", ".dz") else data).decode(
        errors="ignore"
    )


def synsets(root: Path) -> Iterator[tuple[list[str], str]]:
    for path in sorted(root.glob("usr/share/wordnet/data.*")):
        for head, gloss in re.findall(r"^(\d.*?) \| (.*)", read(path), re.MULTILINE):
            fields = re.sub(r"\(\w+\)", "", head).split()
            words = fields[4 : 4 + 2 * int(fields[3], 16) : 2]
            yield [word.replace("_", " ") for word in words], gloss


def wordnet_definitions(root: Path) -> Documents:
    for index, (words, gloss) in enumerate(synsets(root)):
        form = ("{0}: {1}", "{0} is {1}.", "{1}", "{2}, {1}")[index % 4]
        yield [form.format(words[0], gloss.split('; "')[0].strip(), ", ".join(words[:3]))]


def wordnet_examples(root: Path) -> Documents:
    return (re.findall(r'"([^"]+)"', gloss) for _, gloss in synsets(root))


def ding(pattern: str, root: Path) -> Documents:
    """The English side of a German-English dictionary."""
    for english in re.findall(r" :: (.*)", read(root / "usr/share/trans/de-en")):
        english = re.sub(r"\{.*?\}|\[.*?\]|<.*?>| /\S+/|[()]", "", english)
        english = english.replace("sb.", "someone").replace("sth.", "something")
        phrases = (phrase.strip() for phrase in re.split(r"[|;]", english))
        yield [phrase for phrase in phrases if re.fullmatch(pattern, phrase)]


def dictionary(name: str, root: Path) -> Documents:
    for entry in re.split(r"\n\n(?=\S)", read(root / f"usr/share/dictd/{name}.dict.dz")):
        # GCIDE quotes WordNet, which would bring held-out definitions back in.
        paragraphs = (text for text in entry.split("\n\n") if "[WordNet" not in text)
        markup = r"\\[^\\]*\\|\[[^\]]*\]|<[^>]*>|[{}]|--[A-Z].*|^ +\d+\. "
        yield [re.sub(markup, "", text) for text in paragraphs]


def pages(pattern: str, root: Path) -> Documents:
    for path in sorted(root.glob(f"usr/share/{pattern}")):
        if path.is_file() and path.stem != "all":
            found = re.findall(r"<(p|h[1-4]|title)\b[^>]*>(.*?)</\1>", read(path), re.DOTALL)
            yield [html.unescape(re.sub(r"<[^>]*>|¶|#(?=<)", "", text)) for _, text in found]


def perl(root: Path) -> Documents:
    for path in sorted(root.glob("usr/share/perl/*/pod/*.pod")):
        if not path.is_symlink() and "delta" not in path.name:
            text = re.sub(r"[A-Z]<([^<>]*)>|^=head\d ", r"\1", read(path), flags=re.MULTILINE)
            yield [paragraph for paragraph in text.split("\n\n") if paragraph[:1].isalpha()]


def manual(root: Path) -> Documents:
    for path in sorted(root.glob("usr/share/man/man[2-7]/*.gz")):
        if not path.is_symlink():
            text = re.sub(r'^\.\\".*\n|^\.[BIR]{1,2} |\\f.|\\\[..\]', "", read(path), flags=re.M)
            yield re.split(r"^\..*", re.sub(r'[\\"]', "", text), flags=re.MULTILINE)


def packages(root: Path) -> Documents:
    for text in re.findall(
        r"^Description-en: (.*\n(?: .*\n)*)", read(root / "Translation-en"), re.M
    ):
        yield text.replace("\n", "\n .\n", 1).split("\n .\n")


def austen(root: Path) -> Documents:
    for novel in novels_of((root / DATABASE).read_bytes()):
        paragraphs = prose_of(novel).split("\n\n")
        yield from (paragraphs[at : at + 20] for at in range(0, len(paragraphs), 20))


@dataclass(frozen=True)
class Source:
    documents: Callable[[Path], Documents]
    limit: int  # of texts, so that no source drowns the others


SOURCES = {
    "wordnet-definitions": Source(wordnet_definitions, 120_000),
    "wordnet-examples": Source(wordnet_examples, 50_000),
    "ding-sentences": Source(partial(ding, r"[A-Z].* .* .*[.?!]"), 40_000),
    "ding-phrases": Source(partial(ding, r".* .* .*[^.?!]"), 90_000),
    "gcide": Source(partial(dictionary, "gcide"), 28_000),
    "foldoc": Source(partial(dictionary, "foldoc"), 15_000),
    "jargon": Source(partial(dictionary, "jargon"), 5_000),
    "packages": Source(packages, 36_000),
    "manual": Source(manual, 6_000),
    "python": Source(partial(pages, "doc/python3.11/html/*/*.html"), 10_000),
    "perl": Source(perl, 5_000),
    "node": Source(partial(pages, "doc/nodejs/api/*.html"), 4_000),
    "django": Source(partial(pages, "doc/python-django-doc/html/[a-z]*/**/*.html"), 5_000),
    "postgresql": Source(partial(pages, "doc/postgresql-doc-15/html/*.html"), 4_000),
    "git": Source(partial(pages, "doc/git-doc/*.html"), 3_000),
    "gnome": Source(partial(pages, "help/C/*/*.page"), 4_000),
    "politics": Source(partial(pages, "doc/anarchism/html/sec*.html"), 8_000),
    "austen": Source(austen, 6_000),
}
