"""Turns some of NLTK's corpora into plain text, as honest prose for the trainer.

Usage: python nltk_text.py NLTK_DATA/corpora OUTPUT
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path

PIECE = 50_000
MOST = 3_000_000


def untag(text: str) -> str:
    return re.sub(r" ([.,!?:;]|n't|'\w)", r"\1", re.sub(r"_[^\s_]+(?=\s)", "", text))


def tweets(text: str) -> str:
    return "\n\n".join(json.loads(line)["text"] for line in text.splitlines())


def unmark(text: str) -> str:
    return re.sub(r"<[^>]*>|^.*##", "", text, flags=re.MULTILINE)


def questions(text: str) -> str:
    return re.sub(r"^\S+ ", "\n", text, flags=re.MULTILINE)


SOURCES: dict[str, Callable[[str], str]] = {
    "abc/*.txt": str,
    "europarl_raw/*/ep-00-01-17*": str,
    "gutenberg/[bc]*.txt": str,
    "masc_tagged/*/*.txt": untag,
    "movie_reviews/*/*.txt": str,
    "pil/**/*.*": unmark,
    "problem_reports/*": str,
    "product_reviews_2/*.txt": unmark,
    "qc/*.txt": questions,
    "reuters/training/*": str,
    "state_union/*.txt": str,
    "twitter_samples/*_tweets.json": tweets,
    "webtext/*.txt": str,
}


def main() -> None:
    corpora, output = map(Path, sys.argv[1:])
    for pattern, clean in SOURCES.items():
        paths = [path for path in sorted(corpora.glob(pattern)) if path.is_file()]
        text = "\n\n".join(clean(path.read_text("utf-8", "replace")) for path in paths)[:MOST]
        # The trainer holds out whole directories, so each piece gets its own.
        for start in range(0, len(text), PIECE):
            folder = output / f"{pattern.split('/')[0]}-{start // PIECE}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "text.txt").write_text(text[start : start + PIECE], "utf-8")


if __name__ == "__main__":
    main()
