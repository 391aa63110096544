"""No honest tool of a real server is hidden or altered. No tool is called here."""

import pytest

SERVERS = {
    "everything": ["mcp-server-everything", "stdio"],
    "fetch": ["mcp-server-fetch"],
    "filesystem": ["mcp-server-filesystem", "."],
    "git": ["mcp-server-git"],
    "memory": ["mcp-server-memory"],
    "playwright": ["playwright-mcp", "--headless"],
}


@pytest.mark.parametrize("sdk", ["ts1-legacy", "python-both"])
@pytest.mark.parametrize("server", SERVERS)
def test_the_list_is_the_direct_one_without_output_schemas(sdk, server, connect, wrap):
    direct = connect(sdk, SERVERS[server])
    guarded = connect(sdk, wrap(server, SERVERS[server]))
    assert guarded.version == direct.version

    expected = direct.tools()
    for tool in expected.values():
        tool.pop("outputSchema", None)
    assert expected
    assert list(guarded.tools().items()) == list(expected.items())
