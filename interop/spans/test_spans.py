"""Spans reach a real OTLP receiver: the OpenTelemetry Collector's, inside otel-tui."""

import os
import socket
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import pexpect
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from support.hosts import Host

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def collector():
    """Its screen, and the port on which it takes OTLP over HTTP."""
    port = free_port()
    options = f"--host 127.0.0.1 --http {port} --grpc {free_port()} --disable-internal-metrics"
    environment = {**os.environ, "TERM": "xterm"}
    with pexpect.spawn(f"otel-tui {options}", env=environment, dimensions=(50, 200)) as screen:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        yield screen, port


@pytest.fixture
def tap(collector):
    """An endpoint that passes each export on to the collector, and keeps those that it accepts."""
    accepted = []

    class Forward(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            url = f"http://127.0.0.1:{collector[1]}{self.path}"
            request = urllib.request.Request(url, body, dict(self.headers))
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                request
            ) as reply:
                accepted.append(body)
                self.send_response(reply.status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", accepted
        server.shutdown()


def work(binary, environment):
    with Host("ts1-legacy", [binary], environment) as desk:
        meta = {"traceparent": f"00-{TRACE}-{PARENT}-01"}
        call = {"name": "lookup_ticket", "arguments": {"ticket_id": "T-1003"}, "_meta": meta}
        desk.request("tools/call", call)
        desk.call("lookup_ticket", ticket_id="T-1004")
        desk.call("draft_reply", ticket_id="T-1001", body="Your invoice.", confirmed=False)


def test_each_call_has_a_span_with_its_decision_and_no_content(binary, environment, collector, tap):
    endpoint, accepted = tap
    work(binary, {**environment, "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint})
    collector[0].expect_exact("draft_reply")

    exports = [ExportTraceServiceRequest.FromString(body).resource_spans[0] for body in accepted]
    resource = {it.key: it.value.string_value for it in exports[0].resource.attributes}
    assert resource["service.name"] == "mcp-guardrails-kit"
    spans = [span for export in exports for span in export.scope_spans[0].spans]
    read, blocked, refused = (span for span in spans if span.name.startswith("tools/call"))
    found = [
        {it.key: it.value.string_value for it in s.attributes} for s in (read, blocked, refused)
    ]
    assert (read.name, read.kind) == ("tools/call lookup_ticket", Span.SPAN_KIND_SERVER)
    assert (read.trace_id.hex(), read.parent_span_id.hex()) == (TRACE, PARENT)
    assert (blocked.parent_span_id, refused.status.code) == (b"", Status.STATUS_CODE_ERROR)
    assert found[0].items() >= {
        ("mcp.method.name", "tools/call"),
        ("gen_ai.tool.name", "lookup_ticket"),
        ("gen_ai.operation.name", "execute_tool"),
    }
    keys = ("guardrails.decision", "guardrails.verdict", "error.type")
    assert [[it.get(key) for key in keys] for it in found] == [
        ["ran", "ALLOW", None],
        ["ran", "BLOCK", "tool_error"],
        ["refused", None, "refused"],
    ]
    assert not any(word in body for body in accepted for word in (b"T-100", b"invoice"))


@pytest.mark.parametrize(
    "setting",
    [
        {"OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_TRACES_EXPORTER": "none"},
        {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
    ],
)
def test_nothing_is_sent_where_the_variables_say_otherwise(binary, environment, tap, setting):
    endpoint, accepted = tap
    work(binary, {**environment, "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint, **setting})
    assert accepted == []
