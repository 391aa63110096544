"""Fixtures for this suite. `run` says where the binary and the hosts are."""

import pytest
from home import Home
from programs import HOSTS


@pytest.fixture
def home():
    with Home() as home:
        yield home


# The scope orders a file's tests by host, which hands its slow ones to different workers.
@pytest.fixture(scope="module", params=HOSTS, ids=lambda kind: kind.name)
def kind(request):
    return request.param


@pytest.fixture
def host(kind, home):
    """Runs a test once for each host, which is set up but not yet guarded."""
    return kind(home)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Adds to a failure what the person saw and what the model got."""
    report = yield
    if report.failed and (home := getattr(item, "funcargs", {}).get("home")):
        for terminal in home.terminals:
            report.sections.append(("screen", terminal.screen().strip("\n")))
        results = (result[:1500] for turn in home.model.turns for result in turn.results)
        report.sections.append(("the model's results", "\n\n".join(results)))
    return report
