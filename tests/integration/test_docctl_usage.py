"""docctl's command line, its help, its manual page and its completion."""

import functools
import re
import socket

import pytest

from rig import ROOT, docctl, program, require_program, run

COMPLETE = """
source "$1"; shift
COMP_WORDS=(docctl "$@"); COMP_CWORD=$#
_docctl; echo "${COMPREPLY[@]}"
"""


@functools.cache
def verbs():
    listing = docctl("--help", check=True).stdout.split("Verbs:")[1].split("Options:")[0]
    return re.findall(r"^  (\S+)", listing, re.MULTILINE)


@functools.cache
def flags(verb):
    text = docctl(verb, "--help", check=True).stdout
    return set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", text, re.MULTILINE))


def complete(*words):
    script = ROOT / "docctl/completion.bash"
    return run("bash", "-c", COMPLETE, "-", script, *words, check=True).stdout.split()


def test_the_help_has_every_flag():
    table = (ROOT / "docctl/flags.c").read_text()
    assert set().union(*map(flags, verbs())) == set(re.findall(r'{ "(--[\w-]+)"', table))


def test_the_manual_has_every_verb_and_flag():
    page = ROOT / "man/docctl.1"
    entries = re.findall(r"^\.TP\n(.*)", page.read_text().replace("\\-", "-"), re.MULTILINE)
    words = set(" ".join(entries).split())
    assert len(verbs()) >= 11
    assert set(verbs()).union(*map(flags, verbs())) - words == set()
    assert run(require_program("mandoc"), "-Tlint", "-Wwarning", page, check=True).stdout == ""


def test_completion_has_every_verb_and_flag():
    assert complete("") == verbs()
    for verb in verbs():
        assert set(complete(verb, "--")) == flags(verb)


def test_completion_of_values():
    assert complete("query", "--format", "c") == ["cbor"]
    assert complete("query", "--method", "=", "p") == ["post"]
    assert complete("query", "-t", "aa") == ["AAAA"]
    assert complete("keygen", "") == ["oscore", "psk", "edhoc", "group"]
    assert complete("--instance", "status", "log") == ["log-level"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "give a verb"),
        ("stauts", "did you mean status?"),
        ("query", "usage: docctl query"),
        ("status now", "usage: docctl status"),
        ("query --tarce a.test", "did you mean --trace?"),
        ("query a.test -t", "--type needs a value"),
        ("query a.test --short=1", "--short takes no value"),
        ("status --trace", "status does not take --trace"),
        ("query -4 -6 a.test", "not both"),
        ("query -tMXX a.test", 'unknown record type "MXX"'),
        ("query --type=AXFR a.test", "cannot be looked up"),
        ("query a..test", "neither a domain name nor an address"),
        ("query a..\033[2J", "a..\\027[2J"),
        ("query --psk key a.test", "--psk needs @URI"),
        ("query @dns://SERVER", "give a name"),
        ("query @SERVER a.test", "must start with a scheme"),
        ("query @coap://SERVER a.test", "has no protection"),
        ("query @coap://SERVER --oscore= a.test", "--oscore needs a value"),
        ("query @coap://SERVER --oscore /nonexistent a.test", "--oscore"),
        ("query @coap://SERVER --unprotected --block-size 17 a.test", "--block-size"),
        ("--instance ../x keygen rsa a", "--instance takes"),
        ("log-level loud", "give err, warning"),
    ],
)
def test_a_mistake_is_explained(line, message):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        result = docctl(*line.replace("SERVER", f"127.0.0.1:{server.getsockname()[1]}").split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_no_daemon():
    result = docctl("query", "a.test")
    assert result.returncode == 3
    assert "docd is not running" in result.stderr


def test_lost_output_is_a_failure():
    result = run("sh", "-c", '"$0" --version > /dev/full', program("docctl"))
    assert (result.returncode, result.stderr) == (3, "docctl: cannot write the output\n")
