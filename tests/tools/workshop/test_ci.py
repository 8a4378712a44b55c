"""`.ci/run`, with a mock of `make` that starts nothing and reports where it was run."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the script is for Linux")

PRIVATE = ["unshare", "--map-root-user", "--net"]
MAKE = f"""#!{sys.executable}
import os, socket, sys
if os.environ.get("TFRKIT_TEST_SERVICE") == "1":
    print("consent for", sys.argv[1], "in", os.readlink("/proc/self/ns/net"))
    if sys.argv[1] == "test-servers":
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname()).close()
"""


@pytest.fixture
def namespaces():
    if not shutil.which("unshare") or subprocess.run([*PRIVATE, "true"]).returncode:
        pytest.skip("network namespaces are not permitted here")


def run_ci(folder, prefix=(), **mocks):
    shutil.copytree(ROOT / ".ci", folder / ".ci")
    (programs := folder / ".venv" / "bin").mkdir(parents=True)
    (programs / "python").symlink_to(os.path.realpath(sys.executable))
    for name, text in {"make": MAKE, "chromium": "", "g++": "", **mocks}.items():
        (programs / name).write_text(text)
        (programs / name).chmod(0o755)
    environment = {"PATH": f"{programs}:{os.environ['PATH']}"}
    command = [*prefix, folder / ".ci" / "run"]
    return subprocess.check_output(command, env=environment, text=True, timeout=60)


def test_servers_are_allowed_only_in_a_private_network_with_loopback(namespaces, tmp_path):
    (line,) = run_ci(tmp_path).splitlines()
    assert line.startswith("consent for test-servers in net:")
    assert os.readlink("/proc/self/ns/net") not in line


def test_without_namespaces_the_script_passes_and_says_what_it_skipped(tmp_path):
    said = run_ci(tmp_path, unshare="#!/bin/sh\nexit 1\n")
    assert "SKIPPED" in said and "set TFRKIT_TEST_SERVICE=1" in said and "consent for" not in said


def test_the_callers_own_consent_needs_no_further_namespace(namespaces, tmp_path):
    caller = [shutil.which("unshare"), *PRIVATE[1:], "env", "TFRKIT_TEST_SERVICE=1"]
    said = run_ci(tmp_path, caller, unshare="#!/bin/sh\nexit 1\n")
    assert "consent for test-slow" in said and "SKIPPED" not in said
