"""The official server-everything answers a session from before its restart with HTTP 400."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.results import clean


@contextmanager
def everything(port=0):
    loopback = Path(__file__).with_name("loopback.cjs")
    command = ["node", "-r", loopback, shutil.which("mcp-server-everything"), "streamableHttp"]
    environment = os.environ | {"PORT": str(port)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(int(line[5:]) for line in process.stdout if line.startswith("port "))
        finally:
            process.kill()


def test_the_first_call_after_a_restart_works(connect, binary):
    with everything() as port:
        host = connect("ts1-legacy", [binary, "wrap", "--url", f"http://127.0.0.1:{port}/mcp"])
        assert clean(host.call("echo", message="before")) == "Echo: before"
    with everything(port):
        assert clean(host.call("echo", message="after")) == "Echo: after"
