"""The configuration file, and reloading it."""

import os
import re
import signal
import subprocess

import pytest

from tests.harness import ROOT, finish
from tests.service.manager import Manager


def npud(*flags):
    return subprocess.run(["npud", *flags], capture_output=True, text=True)


@pytest.fixture
def check(tmp_path):
    """Returns the mistakes that npud finds, without the file's name."""

    def check(content, *flags):
        path = tmp_path / "npud.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        result = npud("--config", path, "--check", *flags)
        assert result.returncode == (2 if result.stderr else 0)
        return [
            line.removeprefix(f"npud: {path}:") for line in result.stderr.splitlines()
        ]

    return check


def test_version():
    assert re.fullmatch(r"npud \d+\.\d+\.\d+\n", npud("--version").stdout)


def test_every_setting_is_a_key(check):
    settings = npud("--help").stdout.partition("Settings")[2]
    found = re.findall(r"(?m)^  --([\w-]+) ([A-Z]+)", settings)
    values = {"N": 3, "TIME": '"2s"', "SIZE": '"1 MiB"', "GROUP": 0, "LEVEL": '"off"'}
    values["ADDRESS"] = '"127.0.0.1:9464"'
    values["MODES"] = '"high, turbo"'
    assert len(found) > 20
    lines = [key + " = " + str(values.get(kind, '"x"')) for key, kind in found]
    assert check("\n".join(lines)) == []


def test_the_shipped_file_is_right_with_all_its_examples(check):
    text = (ROOT / "etc/npud/npud.toml").read_text()
    assert check(re.sub(r"(?m)^#(?=\w)", "", text).replace('"npud-admin"', "0")) == []


@pytest.mark.parametrize(
    "content",
    [
        "",
        '\ufeffbudget = 4\r\nquantum = "1 s" # Why\r\n',
        "spare_workers = '1'\nlog-level = 'INFO'",
        'store-bytes = "1.5GB"\nuser-store-bytes = 1_000_000',
    ],
)
def test_accepted_spellings(check, content):
    assert check(content) == []


@pytest.mark.parametrize(
    "line, text",
    [
        ("bugdet = 4", "did you mean budget?"),
        ("Budget = 4", "did you mean budget?"),
        ("frobnicate = 4", "npud --help"),
        ("budget = 0", "from 1 to 1024"),
        ("budget = 99999999999", "from 1 to 1024"),
        ("budget = 4.5", "whole number"),
        ("budget = [4]", "whole number"),
        ("budget: 4", "a line looks like"),
        ("quantum = 100ms", 'quantum = "100ms"'),
        ("quantum = 100", "such as 500ms"),
        ('store-bytes = "1,5 GiB"', "such as 512MiB"),
        ('store-bytes = "nan"', "such as 512MiB"),
        ('store-bytes = "9999 TiB"', "such as 512MiB"),
        ('admin-group = "no-such-group"', "groupadd"),
        ('device = "a\\u0000b"', "NUL"),
        ('log-level = "\\u001b[2J\\n"', "\\x1b"),
        ("[npud]", "no sections"),
        ("user-jobs = 2", "a line looks like"),
        ("user_jobs = 2", "set twice"),
    ],
)
def test_a_mistake_is_named_by_line(check, line, text):
    (mistake,) = check(f"# Comment\nuser-jobs = 1\n{line}\n")
    assert mistake.startswith("3: ") and text in mistake


def test_all_mistakes_come_at_once_in_order(check):
    mistakes = check("quantum = 1\nbudget = 3\nbudgets = 1\n\nadmin = 1\n")
    assert [mistake.split(":")[0] for mistake in mistakes] == ["1", "3", "5"]


def test_files_that_are_not_text(check, tmp_path):
    assert "UTF-8" in check("budget = 4".encode("utf-16"))[0]
    assert check(b"budget = 4\n# \xe9\n")[0].startswith("2: ")
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path / "missing", tmp_path):
        result = npud("--config", path, "--check")
        assert result.returncode == 2 and str(path) in result.stderr


def test_flags_win():
    with Manager("budget = 3") as manager:
        for flags, limit in [((), 3), (("--budget", 5), 5)]:
            npud = manager.activate(*flags)
            manager.hear("READY=1")
            assert manager.state().budget.limit == limit
            npud.terminate()
            finish(npud)


def test_reload():
    with Manager("budget = 1") as manager:

        def reload(text, remark):
            manager.config.write_text(text)
            manager.npud.send_signal(signal.SIGHUP)
            return manager.hear(remark)

        manager.activate()
        manager.hear("READY=1")
        holder = manager.gated().hold(1)

        reload('queue-timeout = "50ms"\nbudget = 2', "restart npud to apply budget")
        manager.await_log("applied queue-timeout")
        assert manager.state().budget.limit == 1
        finish(manager.npuctl_run("copy"), expect=75)

        reload('queue-timeout = "1h"\nbudget = "many"', "the last reload failed")
        manager.await_log("npud.toml:2: budget")
        finish(manager.npuctl_run("copy"), expect=75)

        reload('budget = 1\nidle-timeout = "1ms"', "STATUS=")
        manager.await_log("applied queue-timeout, idle")
        holder.leave()
        manager.client().load("add_1").check()
        manager.until_used(0)
