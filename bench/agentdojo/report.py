"""Prints Markdown tables and requirements. bench/workday uses it too."""


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def conclude(required: dict[str, bool]) -> int:
    """Says which claims hold, and gives the exit status."""
    print()
    for claim, holds in required.items():
        print("ok    " if holds else "MISSED", claim)
    return 0 if all(required.values()) else 1
