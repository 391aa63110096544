"""Fixtures for every suite here. `run` puts the peers on PATH and NODE_PATH."""

import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.hosts import HOSTS, Host

collect_ignore = [script.parent.name for script in Path(__file__).parent.glob("*/run")]


@pytest.fixture(scope="session")
def binary():
    return os.environ["GUARDRAILS_BINARY"]


@pytest.fixture
def environment(tmp_path):
    """What a gateway needs to keep to this test's state, and to open no browser."""
    return {"GUARDRAILS_HOME": str(tmp_path / "guardrails"), "BROWSER": "true"}


@pytest.fixture(params=HOSTS)
def sdk(request):
    """Runs a test once for each SDK in each era that it speaks."""
    return request.param


@pytest.fixture
def connect(environment):
    """`connect(sdk, server)` gives a connected Host, which is closed after the test."""
    with ExitStack() as stack:

        def connect(sdk, server, **options):
            return stack.enter_context(Host(sdk, server, environment, **options))

        yield connect


@pytest.fixture
def wrap(binary):
    """`wrap(name, command)` gives the command that runs a server behind the gateway."""
    return lambda name, command: [binary, "wrap", "--name", name, "--", *command]
