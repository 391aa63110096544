"""Whatever an official SDK client accepts from a sloppy server, it also gets through `wrap`."""

import sys
import threading
from urllib.parse import quote

import over_http
import over_stdio
import pytest
from clients import Visit, visit_all
from notes import ALL, GREETING

from support.hosts import PATIENCE_SECONDS

# A client that ignores a reply waits for good, so a visit that should fail gets little time.
SHORT_SECONDS = 1
# This client takes the reply only if it happens to see it before the POST's empty answer.
RACES = {("reply on the GET stream", "python")}


@pytest.fixture(scope="module")
def origin():
    with over_http.Server() as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("client", sorted(ALL))
@pytest.mark.parametrize("transport", [over_stdio, over_http], ids=["stdio", "http"])
def test_what_works_directly_works_through_wrap(client, transport, origin, binary, environment):
    visits, expected = {}, {}
    for index, (case, (accepted_by, _)) in enumerate(transport.CASES.items()):
        if (case, client) in RACES:
            continue
        wrap = [binary, "wrap", "--name", f"notes-{index}"]
        if transport is over_stdio:
            direct = [sys.executable, "-S", over_stdio.__file__, case]
            wrapped = [*wrap, "--", *direct]
        else:
            direct = f"{origin}/{quote(case)}/{client}"
            wrapped = [*wrap, "--url", f"{direct}-wrapped"]
        works = expected[case, "direct"] = client in accepted_by
        seconds = PATIENCE_SECONDS if works else SHORT_SECONDS
        visits[case, "direct"] = Visit(direct, environment, seconds)
        if works:
            visits[case, "wrapped"] = Visit(wrapped, environment, seconds)
            expected[case, "wrapped"] = True

    seen = dict(zip(visits, visit_all(client, list(visits.values())), strict=True))
    surprises = {key: text for key, text in seen.items() if (GREETING in text) != expected[key]}
    assert not surprises, "\n".join(f"{key}: {text}" for key, text in surprises.items())
