"""The tutorials and the opening of the README, followed as a reader would."""

import contextlib
import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import run_python
from manual import WITHOUT_SINNET, blocks, write_serving_module

# Runs `server.py` on any free port in place of its own, and prints that port.
SERVER_ON_FREE_PORT = """
import runpy, wsgiref.simple_server as wsgi

def on_free_port(host, port, application, make_server=wsgi.make_server):
    server = make_server(host, 0, application)
    print(server.server_port, flush=True)
    return server

wsgi.make_server = on_free_port
runpy.run_path("server.py", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def in_fresh_clone(root, tmp_path, monkeypatch):
    shutil.copytree(root / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def run_shell(script):
    """What a script prints, with the Python package's command for `sinnet`."""
    line = ["bash", "-euo", "pipefail", "-c", 'sinnet() { "$PYTHON" -m sinnet "$@"; }\n' + script]
    environment = os.environ | {"PYTHON": sys.executable}
    return subprocess.run(line, env=environment, stdout=subprocess.PIPE, check=True, text=True).stdout


def without_numbers(text):
    """The lines that are not blank. Numbers differ between machines, and the spaces around them too."""
    lines = [" ".join(re.sub(r"\d[\d.]*", "0", line).split()) for line in text.splitlines()]
    return [line for line in lines if line]


def assert_shows(shown, printed):
    """A line that is shown may be cut short with three dots."""
    printed_lines = without_numbers(printed)
    for line in without_numbers(shown):
        if line.endswith("..."):
            assert any(other.startswith(line.removesuffix("...")) for other in printed_lines), printed
        else:
            assert line in printed_lines, printed


def follow(page, data_file):
    """Runs a page's commands, checks what it shows of their output and its data, and returns its Python."""
    printed = ""
    programs = []
    for language, code in blocks(page):
        if language == "sh":
            printed = run_shell(code)
        elif language == "text":
            assert_shows(code, printed)
        elif language in ("csv", "json"):
            assert Path(data_file).read_text(encoding="utf-8").startswith(code)
        else:
            assert language == "python"
            programs.append(code)
    return programs


@contextlib.contextmanager
def serving(server_code):
    """Gives the port of the running server."""
    write_serving_module(block_count=2)
    Path("server.py").write_text(server_code, encoding="utf-8")
    line = [sys.executable, "-c", WITHOUT_SINNET + SERVER_ON_FREE_PORT]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.terminate()


def test_the_tutorial(monkeypatch):
    *with_sinnet, server, client = follow("docs/tutorial.md", "examples/messages.csv")
    run_python("\n".join(with_sinnet))
    assert Path("desk-words/model.bin").is_file()

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(server) as port:
        assert client.count(":8000") == server.count(" 8000,") == 1
        run_python(client.replace(":8000", f":{port}"))


def test_the_tutorial_on_entities():
    programs = follow("docs/tutorial-entities.md", "examples/orders.jsonl")
    assert len(programs) == 3
    run_python("\n".join(programs))
    assert "examples/orders_test.jsonl:" in Path("mistakes.html").read_text(encoding="utf-8")


def test_the_readme_opens_with_a_classifier():
    _, (_, commands), (_, session) = blocks("README.md")[:3]
    train, predict = commands.splitlines()
    run_shell(train)
    assert run_shell(predict).startswith("delivery\t0.")

    result = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(session, {}, "README", None, 0))
    assert result.attempted > 0 and result.failed == 0
