"""The official SDK clients, through `wrap --url`, to servers built on the official SDKs."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.hosts import LEGACY, MODERN, RequestError
from support.results import INJECTION, assert_withheld, clean

HERE = Path(__file__).parent
SERVERS = {
    "python-sse": (sys.executable, "notes_server.py", "sse"),
    "python-json": (sys.executable, "notes_server.py", "json"),
    "ts1": ("node", "notes_server.mjs", "1"),
    "ts2": ("node", "notes_server.mjs", "2"),
}


@contextmanager
def running(server, *arguments, port=0):
    """Starts a notes server on loopback, and gives its port."""
    program, script, variant = SERVERS[server]
    command = [program, HERE / script, str(port), variant, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


@pytest.fixture
def wrap_url(binary):
    def wrap_url(port, scheme="http"):
        return [binary, "wrap", "--name", "notes", "--url", f"{scheme}://127.0.0.1:{port}/mcp"]

    return wrap_url


@pytest.mark.parametrize("server", SERVERS)
def test_calls_are_gated_and_results_screened_in_the_best_common_era(
    sdk, server, connect, wrap_url
):
    with running(server) as port:
        host = connect(sdk, wrap_url(port))
        assert host.version == (MODERN if sdk.endswith("both") and server != "ts1" else LEGACY)
        assert set(host.tools()) == {"read_notes", "add_note"}

        host.decide("deny")
        assert host.call("add_note", text="never")["isError"]
        host.decide("approve")
        assert clean(host.call("add_note", text="once")) == "added"
        # A modern server checks the region's header against the argument.
        for region in ("west", " 東京 "):
            assert clean(host.call("read_notes", region=region)) == f"{region}\nonce"
        # The TypeScript clients drop progress that arrives together with the result.
        if server == "python-sse" and sdk.startswith("python"):
            assert host.received("notifications/progress", at_least=2)[0]["total"] == 2

        host.call("add_note", text=INJECTION)
        assert_withheld(host.call("read_notes", region="west"))


@pytest.mark.parametrize("server", ["python-sse", "python-json", "ts1"])
def test_a_legacy_host_outlives_a_restart_of_the_server(server, connect, wrap_url):
    with running(server) as port:
        host = connect("ts1-legacy", wrap_url(port))
        host.decide("approve")
        assert clean(host.call("add_note", text="before")) == "added"
    assert host.call("add_note", text="while down")["isError"]

    with running(server, port=port):
        assert clean(host.call("add_note", text="after")) == "added"
        assert clean(host.call("read_notes", region="west")) == "west\nafter"


@pytest.mark.skipif(sys.platform != "linux", reason="only there does SSL_CERT_FILE set the roots")
def test_https_needs_a_trusted_certificate(connect, wrap_url, environment, tmp_path, capfd):
    def make_certificate(name):
        files = tmp_path / f"{name}.pem", tmp_path / f"{name}.key"
        command = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name} "
            "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
        )
        subprocess.run([*command.split(), "-out", files[0], "-keyout", files[1]], check=True)
        return files

    own, other = make_certificate("own"), make_certificate("other")
    with running("python-sse", *own) as port:
        environment["SSL_CERT_FILE"] = str(other[0])
        with pytest.raises(RequestError):
            connect("ts1-legacy", wrap_url(port, "https"))
        assert "certificate is not trusted" in capfd.readouterr().err
        environment["SSL_CERT_FILE"] = str(own[0])
        host = connect("ts1-legacy", wrap_url(port, "https"))
        assert clean(host.call("read_notes", region="west")) == "west"
