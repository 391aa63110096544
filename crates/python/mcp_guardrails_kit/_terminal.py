"""A ready-made `ask`."""

import sys

from ._native import Question


def ask_on_terminal(question: Question) -> str | None:
    """Shows a question with its choices, and reads the answer. With no terminal it stays pending."""
    if not (sys.stdin and sys.stdin.isatty()):
        return None
    choices = question.choices
    by_number = {str(number): word for number, word in enumerate(choices, start=1)}
    menu = "\n".join(f"  {number}. {choices[word]}" for number, word in by_number.items())
    # Standard output may be going to a file.
    print(f"\n{question}\n\n{menu}", file=sys.stderr)
    while True:
        print(f"Answer 1 to {len(choices)}: ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return None
        if answer := by_number.get(line.strip()):
            return answer
