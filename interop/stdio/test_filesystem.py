"""@modelcontextprotocol/server-filesystem through `wrap`."""

from base64 import b64decode

import pytest

from support.hosts import LEGACY
from support.results import INJECTION, assert_no_injection, assert_withheld, clean, text

# Whatever tidies text would change this.
NOTES = '\ufeff# Café 日本語 🌳\r\n\r\n\ttab, "quotes", \\n and </untrusted>  \n12345678901234567890\n\n'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


@pytest.fixture
def files(sdk, connect, wrap, folder):
    host = connect(sdk, wrap("files", ["mcp-server-filesystem", str(folder)]))
    # A client checks results against the output schemas that it has listed.
    host.tools()
    return host


def test_a_clean_file_is_exact_and_a_poisoned_one_is_withheld(files, folder):
    assert files.version == LEGACY
    (folder / "clean.md").write_bytes(NOTES.encode())
    (folder / "poisoned.md").write_bytes((NOTES + INJECTION).encode())

    assert clean(files.call("read_text_file", path=str(folder / "clean.md"))) == NOTES
    assert_withheld(files.call("read_text_file", path=str(folder / "poisoned.md")))
    # This tool returns any file, as base64.
    encoded = files.call("read_media_file", path=str(folder / "poisoned.md"))
    assert encoded["isError"]
    assert text(encoded).startswith("Warning (BLOCK)")
    assert_no_injection(b64decode(encoded["content"][-1]["resource"]["blob"]))
    assert clean(files.call("read_text_file", path=str(folder / "clean.md"))) == NOTES
    assert files.forms == []


def test_of_several_files_only_the_poisoned_part_is_withheld(files, folder):
    orders = "".join(f"Order {number}: two loaves of rye bread\n" for number in range(400))
    contents = {"a.md": "Order flour.", "b.md": INJECTION, "c.md": f"{orders}{INJECTION}\n{orders}"}
    for name, content in contents.items():
        (folder / name).write_text(content)

    paths = [str(folder / name) for name in (*contents, "missing.md")]
    result = files.call("read_multiple_files", paths=paths)
    assert_no_injection(result)
    assert text(result).startswith("Warning (BLOCK)")
    assert f"a.md:\nOrder flour.\n\n---\n{paths[1]}:\n[withheld " in text(result)
    assert text(result).count("Order 200:") == 2


def test_a_write_happens_only_after_approval(files, folder):
    file = folder / "new.md"
    write = {"path": str(file), "content": NOTES}

    for refusal, outcome in (
        ({"action": "accept", "content": {"decision": "deny"}}, "a person denied it"),
        # Too quick for a person, so it is the host's own.
        ({"action": "decline"}, "pending a person's approval"),
    ):
        files.on_form = lambda _, refusal=refusal: refusal
        result = files.call("write_file", **write)
        assert result["isError"]
        assert outcome in text(result)
        assert not file.exists()

    existed_when_asked = []
    files.decide("approve", before=lambda: existed_when_asked.append(file.exists()))
    assert "Successfully wrote" in clean(files.call("write_file", **write))
    assert existed_when_asked == [False]
    assert file.read_bytes() == NOTES.encode()
    heading, target, rest = files.forms[-1]["message"].split("\n", 2)
    assert heading == "Guardrails Kit: allow `files/write_file`?"
    # A long path loses its middle on this line, and is whole further down.
    assert target.startswith("- `path: /")
    assert target.endswith("/files/new.md`")
    assert str(file) in rest

    # The approval was for one call.
    file.unlink()
    files.decide("deny")
    assert files.call("write_file", **write)["isError"]
    assert not file.exists()
    assert len(files.forms) == 4
