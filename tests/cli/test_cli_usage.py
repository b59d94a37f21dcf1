"""The help, the manual, the completion and the docs agree with the program, and slips are named."""

import re
import subprocess

import pytest

from cli_support import ROOT, Cli


@pytest.fixture(scope="module")
def cli(warren):
    return Cli(warren)


@pytest.fixture(scope="module")
def commands(cli):
    names = re.findall(r"^  ([a-z]+(?: [a-z]+)?)  ", cli("--help"), re.MULTILINE)
    assert {"serve", "queues list", "recover"} <= set(names)
    return names


def flags_of(cli, *command):
    return set(re.findall(r"^  --([a-z-]+)", cli(*command, "--help"), re.MULTILINE))


def test_version(cli):
    assert re.fullmatch(r"warren \d+\.\d+\.\d+\n", cli("--version"))


def test_help_narrows_to_a_group_and_to_a_command(cli):
    group = cli("queues", "--help")
    assert "queues purge QUEUE" in group and "users" not in group
    assert cli("help", "queues", "delete").startswith("Usage: warren queues delete QUEUE")
    assert {"if-empty", "vhost", "url"} <= flags_of(cli, "queues", "delete")
    assert "--size" in cli("bench", "--help")


@pytest.mark.parametrize("words, cause", [
    (["serv"], "did you mean 'warren serve'"),
    (["queue"], "did you mean 'warren queues list'"),
    (["queues", "purj", "q"], "did you mean 'warren queues purge'"),
    (["definitions"], "'warren definitions --help'"),
    (["frobnicate"], "unknown command 'frobnicate'"),
    (["queues", "purge"], "usage: warren queues purge QUEUE"),
    (["status", "extra"], "usage: warren status"),
    (["serve", "--data-dri", "x"], "unknown flag --data-dri: did you mean --data-dir?"),
    (["serve", "--data-dir"], "--data-dir needs a value"),
    (["status", "--peers", "1=a:1"], "'warren status' takes no --peers"),
    (["queues", "purge", "q", "--vhost", ""], "--vhost cannot be empty"),
    (["publish", "", "q", "-5"], "put -- before"),
    (["status", "--url", "amqp://127.0.0.1:1"], "--url must be a node's HTTP address"),
    (["status", "--url", "http://127.0.0.1:1/#/queues"], "--url must be a node's HTTP address"),
    (["status", "--url", "http://127.0.0.1:port"], "--url must be a node's HTTP address"),
    (["queues", "declare", "q", "--arg", "x"], "--arg must be KEY=VALUE"),
])
def test_a_slip_is_named(cli, words, cause):
    assert cause in cli.fails(*words, status=2)


@pytest.mark.parametrize("words", [["status", "--password", "hunter2"],
                                   ["serve", "--admin-password=hunter2"],
                                   ["status", "--url", "http://ann:hunter2@127.0.0.1:1"]])
def test_a_password_on_the_command_line_is_refused_and_not_repeated(cli, words):
    done = cli.run(*words)
    assert done.returncode != 0 and "password" in done.stderr and "hunter2" not in done.stderr


def test_the_manual_and_the_docs_name_every_command(cli, commands):
    manual = cli("generate", "man").replace("\\&", "")
    page = (ROOT / "docs/command-line.md").read_text()
    assert [name for name in commands if f"\\fBwarren {name}\\fR" not in manual] == []
    assert [name for name in commands if not re.search(f"`{name}[ `]", page)] == []


def test_the_example_and_the_docs_have_exactly_the_settings_of_a_node(cli):
    settings = flags_of(cli, "serve")
    example = (ROOT / "cluster/warren.conf").read_text()
    page = (ROOT / "docs/configuration.md").read_text()
    assert set(re.findall(r"^#?([a-z-]+) = ", example, re.MULTILINE)) == settings - {"config"}
    documented = dict(re.findall(r"^\| `([a-z-]+)` \| ([^|]*?) ?\|", page, re.MULTILINE))
    assert set(documented) == settings
    for entry in " ".join(cli("serve", "--help").split()).split(" --"):
        if default := re.search(r"Default: (\S+)", entry):
            assert documented[entry.split()[0]] == f"`{default[1]}`"


@pytest.mark.parametrize("line, offers", [
    ("warren st", ["status"]),
    ("warren queues de", ["declare", "delete"]),
    ("warren --url x nodes re", ["remove", "replace"]),
    ("warren queues --vh", ["--vhost"]),
    ("warren queues delete jobs --if", ["--if-empty", "--if-unused"]),
    ("warren serve --data-dir st", []),
])
def test_completion(cli, line, offers):
    script = cli("generate", "bash") + f"""
        COMP_WORDS=({line}) COMP_CWORD={len(line.split()) - 1}
        _warren
        echo "${{COMPREPLY[*]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == offers
