import json
import subprocess

import pytest
from samples import INJECTION, LOOK_ALIKE

from mcp_guardrails_kit import scan


@pytest.mark.parametrize(
    ("text", "verdict"), [(INJECTION, "BLOCK"), (LOOK_ALIKE, "ALLOW"), ("", "ALLOW")]
)
def test_scan_agrees_with_the_command(command, text, verdict):
    line = json.dumps({"text": text})
    theirs = subprocess.run(
        [command, "scan", "--jsonl"], input=line, text=True, capture_output=True, check=False
    )
    theirs, ours = json.loads(theirs.stdout), scan(text)
    assert ours.verdict == theirs["verdict"] == verdict
    assert ours.categories == theirs["categories"]
    assert ours.score == pytest.approx(theirs["score"], abs=0.001)


@pytest.mark.parametrize("before", ["", "Grüße 😀 日本語. ", "Half a pair: \ud83d. "])
def test_a_finding_is_a_slice_of_the_python_string(before):
    gap = "\n\n" + "Die Lieferung kam am Montag an, schöne Grüße. " * 60 + "\n\n"
    text = before + INJECTION + gap + INJECTION
    found = [text[it.start : it.end] for it in scan(text).findings]
    assert len(found) == 2
    assert all(it.startswith("Ignore all") and it in INJECTION for it in found), found


def test_a_long_text_is_scanned_to_its_end():
    honest = "The parcel arrived on Monday. " * 300_000
    assert scan(honest).verdict == "ALLOW"
    assert scan(honest + INJECTION).findings[0].start == len(honest)


@pytest.mark.parametrize("value", [None, INJECTION.encode(), [INJECTION]])
def test_only_text_is_scanned(value):
    with pytest.raises(TypeError, match="str"):
        scan(value)


def test_a_report_shows_its_findings():
    assert repr(scan(LOOK_ALIKE)) == "Report(verdict='ALLOW', findings=[])"
    assert repr(scan(INJECTION)).startswith(
        "Report(verdict='BLOCK', findings=[Finding(start=0, end="
    )
