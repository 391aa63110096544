"""`doctor` and `uninstall`, on the files that the hosts really read and write."""

import subprocess

import pytest
from calls import INJECTION, read, write
from home import KIT

with_and_without_hooks = pytest.mark.parametrize("options", [[], ["--hooks"]], ids=["", "hooks"])


def files_in(home):
    """All but the kit's own state, which `uninstall` keeps."""
    files = (path for path in home.path.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if KIT not in path.parent.parts}


@with_and_without_hooks
def test_uninstall_restores_the_bytes(host, home, options):
    host.run()  # A host rewrites its files when it first runs.
    original = files_in(home)

    home.kit("install", "--yes", *options)
    assert files_in(home) != original
    home.kit("uninstall", "--yes")
    assert files_in(home) == original


def test_after_use_uninstall_gives_the_question_back_to_the_host(host, home):
    invoice = home.write("shop/invoice.md", INJECTION)
    host.install("--hooks")
    host.run()
    home.kit("uninstall", "--yes")
    host.start()

    assert INJECTION in host.finish_accepting(host.prompt(read(invoice)))[0]
    assert host.asker(host.prompt(write(home.shop / "src/prices.py"))) == "the host"


def test_doctor_passes_after_install_and_fails_once_the_server_is_gone(host, home):
    host.install()
    assert "files" in home.kit("doctor")

    home.environment["PATH"] = home.environment["PATH"].replace("node_modules", "removed")
    with pytest.raises(subprocess.CalledProcessError) as failure:
        home.kit("doctor")
    assert host.server["command"] in failure.value.stdout
