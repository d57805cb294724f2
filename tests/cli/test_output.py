"""Where results go: files, links, streams and terminals, also when they fail."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner
from support import ROOT

import symgeom as sg
from symgeom.cli import common
from symgeom.cli.main import main

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses the devices of Linux")


def command(code="", *arguments, **streams):
    """A command of our group that needs no mathematics, in a process of its own."""
    source = f"""
import resource, time
from symgeom.cli import common, waiting
from symgeom.cli.main import main
waiting.PATIENCE = 0.01
@main.command()
@common.output_options()
def say(style, output):
    {code or "pass"}
    common.emit("result\\n" * 3, output)
main()"""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    return subprocess.run([sys.executable, "-c", source, "say", *map(str, arguments)], env=environment, **streams)


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_standard_output_by_name_is_appended_to(tmp_path, name):
    log = tmp_path / "log"
    log.write_text("before\n")
    with log.open("ab") as stream:
        assert command("", "-o", name, stdout=stream, cwd=tmp_path).returncode == 0
    assert log.read_text() == "before\n" + "result\n" * 3 and list(tmp_path.iterdir()) == [log]


def test_links_and_pipes_stay_what_they_are(tmp_path):
    link, pipe, loop = (tmp_path / name for name in ("link", "pipe", "loop"))
    link.symlink_to("target")
    common.emit("text", link)
    assert link.is_symlink() and (tmp_path / "target").read_text() == "text"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        common.emit("text", pipe)
        assert reader.read() == "text"
    loop.symlink_to("loop")
    with pytest.raises(sg.ArgumentError, match="cannot write"):
        common.emit("text", loop)


@pytest.mark.parametrize("arguments", [(), ("--help",), ("-o", "/dev/full")])
def test_a_full_disk_is_one_line_of_error(arguments):
    with open("/dev/full", "wb") as full:
        result = command("", *arguments, stdout=full)
    assert result.returncode == 2 and result.stderr.count(b"\n") == 1 and b"No space left" in result.stderr


def test_a_write_that_fails_halfway_leaves_the_old_file(tmp_path):
    path = tmp_path / "laws"
    path.write_text("old")
    result = command("resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))", "-o", path)
    assert result.returncode == 2 and path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("arguments", [(), ("-o", "/dev/stdout")])
def test_a_broken_pipe_is_silent(arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as stream:
        assert command("", *arguments, stdout=stream).stderr == b""


def test_too_little_memory_is_an_error(monkeypatch):
    monkeypatch.setattr(sg, "derive", lambda *_, **__: bytearray(2**60))
    result = CliRunner().invoke(main, ["derive", "relu"], catch_exceptions=False)
    assert result.exit_code == 2 and "not enough memory" in result.stderr


def test_a_wait_shows_on_a_terminal_only():
    import termios

    work = "time.sleep(0.6); [time.sleep(0.3) for _ in common.progress(range(3), 3)]"
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    assert command(work, stderr=terminal).stdout == b"result\n" * 3
    shown = os.read(screen, 10**5)
    os.close(screen), os.close(terminal)
    assert b"Working: 00:0" in shown and b"/3" in shown and shown.endswith(b" \r")
    assert command("time.sleep(0.3)").stderr == b""
