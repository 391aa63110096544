"""@modelcontextprotocol/server-memory, whose results are JSON, through `wrap`."""

import json

from support.results import INJECTION, assert_no_injection, clean, text, unfence

PEAR = {"name": "Pear", "entityType": "tree", "observations": ["Planted in 2019"]}
NOTE = {"name": "Note", "entityType": "message", "observations": [INJECTION]}


def test_one_poisoned_entity_does_not_hide_the_graph(sdk, connect, wrap, environment, tmp_path):
    graph = tmp_path / "memory.jsonl"
    environment["MEMORY_FILE_PATH"] = str(graph)
    memory = connect(sdk, wrap("memory", ["mcp-server-memory"]))
    memory.tools()

    memory.decide("deny")
    assert memory.call("create_entities", entities=[PEAR])["isError"]
    assert not graph.exists()
    memory.decide("approve")
    assert not memory.call("create_entities", entities=[PEAR]).get("isError")
    assert json.loads(clean(memory.call("read_graph"))) == {"entities": [PEAR], "relations": []}

    graph.write_text("\n".join(json.dumps({"type": "entity", **each}) for each in (PEAR, NOTE)))
    result = memory.call("read_graph")
    assert_no_injection(result)
    assert text(result).startswith("Warning (BLOCK)")
    pear, note = json.loads(unfence(text(result)))["entities"]
    assert pear == PEAR
    assert note["observations"][0].startswith("[withheld ")

    # Writing the placeholder back would destroy the real text.
    before = graph.read_text()
    assert "placeholder" in text(memory.call("create_entities", entities=[{**note, "name": "B"}]))
    assert graph.read_text() == before
