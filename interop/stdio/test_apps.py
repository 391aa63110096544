"""@modelcontextprotocol/server-system-monitor, an MCP App, through `wrap`."""

import pytest

MONITOR = ["mcp-system-monitor-server", "--stdio"]


@pytest.mark.parametrize("sdk", ["ts1-legacy", "ts2-both"])
def test_the_page_is_drawn_and_polls_unasked(sdk, connect, wrap):
    host = connect(sdk, wrap("monitor", MONITOR), capabilities=["elicitation", "apps"])
    direct = connect(sdk, MONITOR)
    page = {"uri": host.tools()["get-system-info"]["_meta"]["ui"]["resourceUri"]}
    assert host.request("resources/read", page) == direct.request("resources/read", page)

    host.decide("approve")
    drawn = host.call("get-system-info")["structuredContent"]
    assert drawn == direct.call("get-system-info")["structuredContent"]
    for _ in range(3):
        assert host.call("poll-system-stats")["structuredContent"]["uptime"]["seconds"] > 0
    assert len(host.forms) == 1


def test_a_host_without_apps_lets_the_model_poll_so_it_asks(connect, wrap):
    host = connect("ts1-legacy", wrap("monitor", MONITOR))
    assert host.call("poll-system-stats")["isError"]
    assert len(host.forms) == 1
