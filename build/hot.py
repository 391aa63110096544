"""Rewrites hot.ld with the functions that `wrap` runs on the speed benchmark's calls.

Usage, with valgrind installed and after `bench/speed/run`:
    cargo rustc --release --bin mcp-guardrails-kit -- \\
        -C strip=none -C link-arg=-Wl,-Map=target/kit.map
    python3 build/hot.py
"""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGET = HERE.parent / "target"
KIT = TARGET / "release/mcp-guardrails-kit"
SERVER = [TARGET / "release/guardrails-bench", "server", TARGET / "bench", "1"]
# Enough of a name to tell it from most others.
PREFIX = 90
COLD_TABLES = """SECTIONS { .rodata.cold : {
*libaws_lc_sys*:*(.rodata*) *(.rodata.*encoding_rs*)
} } INSERT AFTER .eh_frame;"""


def trace(home: Path) -> str:
    """Callgrind's record of one session."""
    client = {"name": "hot", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    requests: list[tuple[str, object]] = [("initialize", hello), ("tools/list", {})]
    for n in range(400):
        arguments = {"n": n, "bytes": 1_000 if n % 5 else 100_000}
        requests.append(("tools/call", {"name": "read", "arguments": arguments}))
    record = home / "callgrind"
    valgrind = ["valgrind", "--tool=callgrind", "--demangle=no", f"--callgrind-out-file={record}"]
    with subprocess.Popen(
        [*valgrind, str(KIT), "wrap", "--name", "hot", "--", *map(str, SERVER)],
        env={**os.environ, "GUARDRAILS_HOME": str(home)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as wrap:
        assert wrap.stdin and wrap.stdout
        for number, (method, params) in enumerate(requests):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=wrap.stdin, flush=True)
            wrap.stdout.readline()
    return record.read_text()


def pattern(symbol: str) -> str:
    """The symbol less the hashes that differ between builds."""
    if not symbol.startswith("_"):
        return symbol
    return re.sub(r"Cs\w{8,12}?_", "Cs*_", re.sub(r"17h\w{16}E.*", "17h", symbol))[:PREFIX] + "*"


def main() -> None:
    with tempfile.TemporaryDirectory() as home:
        # The first session creates the state, and the second finds it.
        record = trace(Path(home)) + trace(Path(home))
    run = set(re.findall(r"^c?fn=\(\d+\) ([^\s']+)", record, re.MULTILINE))
    link_map = (TARGET / "kit.map").read_text()
    sections = re.findall(r"\((\.text\.(?:unlikely\.)?)(\S+)\)", link_map)
    # GNU ld takes many minutes over patterns that have a star near their start.
    patterns = sorted({kind + pattern(symbol) for kind, symbol in sections if symbol in run})
    lines = ["/* Written by hot.py. */", "SECTIONS { .text.hot : { *(", *patterns]
    lines += [") } } INSERT BEFORE .text;", COLD_TABLES, ""]
    (HERE / "hot.ld").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
