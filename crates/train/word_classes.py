"""Sorts the common words of many languages into classes of like meaning, with a pretrained encoder.

Usage: python word_classes.py | cargo run --release --bin thesaurus

Writes a line of JSON for each class, {"vector", "words"}, where each word has a weight.
Needs torch, transformers and wordfreq.
"""

import json
import re
from collections import Counter, defaultdict
from pathlib import Path

import torch
import wordfreq
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The scanner keeps one more, for unknown words.
CLASSES = 4095
DIMENSIONS = 32
# The most frequent English words keep a class each, or "your" would share one with "my".
PINNED = 1500
WORDS = (
    {"en": 40_000}
    | dict.fromkeys(["ar", "de", "es", "fr", "it", "pt", "ru", "tr", "zh"], 14_000)
    | dict.fromkeys(["hi", "id", "ja", "ko", "nl", "pl", "vi"], 9_000)
    | dict.fromkeys(["bn", "cs", "el", "fa", "he", "ro", "sv", "uk"], 4_000)
)
# wordfreq lacks Thai and traditional Chinese, so the encoder's own pieces stand in.
UNSPACED = re.compile("[\u0e01-\u0e7f\u3400-\u9fff]+")
WRITTEN = Path(__file__).parent / "data/written"


def vocabulary() -> list[tuple[str, float]]:
    """Words by their share of all text, where English and this project's examples count most."""
    shares: defaultdict[str, float] = defaultdict(float)
    for language, count in WORDS.items():
        frequencies = wordfreq.get_frequency_dict(language)
        for word in wordfreq.top_n_list(language, count):
            shares[word] += frequencies[word] * (8 if language == "en" else 1)
    for piece in AutoTokenizer.from_pretrained(MODEL).get_vocab():
        if UNSPACED.fullmatch(piece := piece.lstrip("▁")):
            shares[piece] += 3e-6
    lines = [line for path in WRITTEN.glob("*.jsonl") for line in path.open(encoding="utf-8")]
    texts = " ".join(json.loads(line)["text"] for line in lines).lower()
    written = Counter(re.findall(r"\b[a-z]{2,20}\b", texts))
    total = written.total()
    for word, count in written.items():
        if count > 1:
            shares[word] += 16 * count / total
    is_word = re.compile(r"[^\x00-\x60\x7b-\xbf\u2000-\u2bff\U0001f000-\U0001ffff]+").fullmatch
    entries = [(word, share) for word, share in sorted(shares.items()) if is_word(word)]
    return sorted(entries, key=lambda entry: -entry[1])


def encode(words: list[str]) -> torch.Tensor:
    """The encoder's vector for each word, taken as a sentence by itself."""
    model = AutoModel.from_pretrained(MODEL, dtype=torch.bfloat16)
    tokens = AutoTokenizer.from_pretrained(MODEL)(words)["input_ids"]
    lengths = torch.tensor([len(ids) for ids in tokens])
    vectors = torch.zeros(len(words), model.config.hidden_size)
    for length in lengths.unique():
        for batch in (lengths == length).nonzero().flatten().split(512):
            states = model(torch.tensor([tokens[index] for index in batch])).last_hidden_state
            vectors[batch] = states.float().mean(1)
    return vectors


def reduce(vectors: torch.Tensor, weights: torch.Tensor, dimensions: int) -> torch.Tensor:
    """The main directions, half whitened, as unit vectors."""
    centred = torch.nn.functional.normalize(vectors - weights @ vectors / weights.sum())
    variances, axes = torch.linalg.eigh((centred * weights[:, None]).T @ centred)
    projection = (axes / variances.abs() ** 0.25).flip(1)[:, :dimensions]
    return torch.nn.functional.normalize(centred @ projection)


def cluster(
    vectors: torch.Tensor, weights: torch.Tensor, seeds: torch.Tensor, pinned: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Weighted k-means from `seeds`, of which the first `pinned` stay where they are."""
    centres = vectors[seeds]
    for _ in range(12):
        classes = torch.cat([(part @ centres.T).argmax(1) for part in vectors.split(4096)])
        sums = (centres * 1e-9).index_add(0, classes, vectors * weights[:, None])
        centres[pinned:] = torch.nn.functional.normalize(sums)[pinned:]
    return centres, classes


def main() -> None:
    torch.set_grad_enabled(False)
    words, shares = zip(*vocabulary(), strict=True)
    weights = torch.tensor(shares).sqrt()
    vectors = reduce(encode(list(words)), weights, DIMENSIONS)
    english = set(wordfreq.top_n_list("en", WORDS["en"]))
    seeds = [i for i, word in enumerate(words) if word in english and word.isascii()]
    centres, classes = cluster(vectors, weights, torch.tensor(seeds[:CLASSES]), PINNED)
    for index, centre in enumerate(centres):
        members = [(words[i], shares[i]) for i in (classes == index).nonzero().flatten()]
        print(json.dumps({"vector": centre.tolist(), "words": members}))


if __name__ == "__main__":
    main()
