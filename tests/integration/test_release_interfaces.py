"""What was written against the first release: configurations, and users of docctl and varlink."""

import re

import pytest
from varlink import scanner

from control_support import ZONE, Connection, objects
from rig import BUILD, ROOT, Authority, Lab, free_port, program, release, run

# Their values depend on the moment, or are words for people.
UNSTEADY = {
    *("version", "pid", "uptimeSeconds", "ttl", "ageSeconds", "elapsedUs", "rttMs", "bytes"),
    *("configFile", "directory", "reason", "summary", "lastError", "lastErrorAgeSeconds"),
    "raw",  # holds a TTL
}


def columns(text):
    """Some examples show a device on the left and its gateway on the right."""
    heading = re.match(r"# \w.*?   +(?=#)", text)
    if not heading:
        return [text]
    lines, edge = text.splitlines(), heading.end()
    return ["\n".join(line[part] for line in lines) for part in (slice(edge), slice(edge, None))]


def examples():
    shipped = (release.SOURCE / "packaging/docd.conf").read_text()
    found = [shipped]
    for paragraph in shipped.split("\n\n")[1:]:
        found.append("\n".join(re.findall(r"^#(\S.*)", paragraph, re.MULTILINE)))
    manual = (release.SOURCE / "man/docd.conf.5").read_text().split(".Sh EXAMPLES")[1]
    found += re.findall(r"^\.Bd.*?\n(.*?)^\.Ed", manual, re.MULTILINE | re.DOTALL)
    for page in (release.SOURCE / "README.md", *release.SOURCE.glob("docs/*.md")):
        for block in re.findall(r"```ini\n(.*?)```", page.read_text(), re.DOTALL):
            found += columns(block)
        here_documents = re.findall(r"\.conf <<'?(\w+)'?\n(.*?)\n\1\n", page.read_text(), re.DOTALL)
        found += [text for _, text in here_documents]
    return found


def test_every_example_still_loads(tmp_path):
    for kind in ("oscore", "psk", "edhoc"):
        release.keygen(kind, tmp_path)
    for kind in ("oscore", "edhoc"):
        release.keygen(kind, tmp_path / "devices")
    release.keygen("group", tmp_path, "fleet")
    issued = Authority(tmp_path).issue("dns.example.org")
    issued.certificate.rename(tmp_path / "dns.example.org.pem")
    issued.private_key.rename(tmp_path / "dns.example.org.key")

    assert len(examples()) == 24
    for text in examples():
        (tmp_path / "docd.conf").write_text(text.replace("$PWD", str(tmp_path)))
        result = run(program("docd"), "--check", "-c", tmp_path / "docd.conf")
        assert result.returncode == 0, f"{text}\n{result.stderr}"


def test_every_setting_is_still_there():
    def settings(tree):
        table = (tree / "daemon/config/settings.c").read_text()
        return set(re.findall(r'(RESOLVER|LISTEN|UPSTREAM)(?:\(|, )"(\w+)"', table))

    release.build()
    assert len(settings(release.SOURCE)) == 48
    assert settings(release.SOURCE) <= settings(ROOT)


def test_every_verb_and_flag_is_still_there():
    def flags(build, name, *verb):
        text = run(program(name, build), *verb, "--help", check=True).stdout
        return set(re.findall(r"(?<![\w-])--?\w[\w-]*", text))

    old = release.build()
    verbs = run(old / "bin/docctl", "--help").stdout.split("Verbs:\n")[1].split("\n\n")[0]
    for command in (["docd"], *(["docctl", line.split()[0]] for line in verbs.splitlines())):
        assert {"--help"} < flags(old, *command) <= flags(BUILD, *command), command


@pytest.fixture(scope="module")
def daemons():
    """The release and today's, set up alike. Names in dead.test fail."""
    with Lab() as lab:
        server = lab.dns_server(ZONE)
        gateway = lab.gateway("unprotected", server, build=release.build())
        config = (
            f"{gateway.upstream()}[Upstream]\nURI=dns://127.0.0.1:{free_port()}\n"
            "Domains=dead.test\n[Resolver]\nSearch=corp.test\nTimeout=3s\n"
        )
        yield [lab.docd(config, build=build) for build in (release.build(), BUILD)]


def check_kept(old, new, values, path=""):
    """Every field of `old` is in `new` with its type, and with its value if `values`."""
    assert type(new) is type(old), path
    if isinstance(old, dict):
        for name, value in old.items():
            assert name in new, f"{path}.{name} is gone"
            check_kept(value, new[name], values and name not in UNSTEADY, f"{path}.{name}")
    elif isinstance(old, list):
        assert len(new) == len(old) if values else bool(new) >= bool(old), path
        for old_item, new_item in zip(old, new, strict=False):
            check_kept(old_item, new_item, values, f"{path}[]")
    elif values:
        assert new == old, path


def check_docctl(daemons, *arguments, values):
    """Compares the release's output with today's, and with that of its docctl on today's docd."""
    old, new = daemons
    wanted = old.docctl(*arguments, "--json")
    assert objects(wanted), wanted.stderr
    results = [new.docctl(*arguments, "--json")]
    if arguments[0] == "query":
        new.docctl("flush-caches", check=True)
    env = {"DOCD_RUNTIME_DIR": new.runtime_dir}
    results.append(old.docctl(*arguments, "--json", env=env))
    for result in results:
        assert result.returncode == wanted.returncode
        check_kept(objects(wanted), objects(result), values)


def flush(daemons):
    for docd in daemons:
        docd.docctl("flush-caches", check=True)


@pytest.mark.parametrize(
    "arguments",
    [
        "www.test",
        "-4 db",
        "-6 db.corp.test",
        "192.0.2.1",
        "none.test",
        "localhost",
        "-t MX a.test",
        "-t MX www.test --dnssec",
        "loop.test",
        "a/b.test",
    ],
)
def test_query_gives_the_same_answer(daemons, arguments):
    flush(daemons)
    check_docctl(daemons, "query", *arguments.split(), values=True)


def test_reports_have_all_their_fields(daemons):
    flush(daemons)
    check_docctl(daemons, "query", "-t", "A", "a.test", "--trace", values=False)
    check_docctl(daemons, "show-cache", values=True)
    check_docctl(daemons, "log-level", values=True)
    check_docctl(daemons, "query", "-4", "a.dead.test.", values=False)
    check_docctl(daemons, "status", values=False)
    check_docctl(daemons, "statistics", values=False)


def declarations(interface, kind, path):
    """Yields (path, type) for a type and everything in it."""
    match kind:
        case scanner._CustomType():
            yield from declarations(interface, interface.members[kind.name].type, path)
        case scanner._Maybe() | scanner._Array() | scanner._Dict():
            yield path, type(kind).__name__
            yield from declarations(interface, kind.element_type, f"{path}*")
        case scanner._Enum():
            yield from ((path, f"={value}") for value in kind.fields)
        case scanner._Struct():
            yield path, "struct"
            for name, field in kind.fields.items():
                yield from declarations(interface, field, f"{path}.{name}")
        case _:
            yield path, type(kind).__name__


def describe(docd, name):
    with Connection(docd.varlink_path) as connection:
        reply = connection.call("org.varlink.service.GetInterfaceDescription", {"interface": name})
    return scanner.Interface(reply["parameters"]["description"])


def declared(interface):
    found = set()
    for name, member in interface.members.items():
        for part in ("type", "in_type", "out_type"):
            if hasattr(member, part):
                found.update(declarations(interface, getattr(member, part), f"{name}:{part}"))
    return found


@pytest.mark.parametrize("name", ["io.docd", "io.systemd.Resolve", "org.varlink.service"])
def test_varlink_has_only_gained(daemons, name):
    old, new = (describe(docd, name) for docd in daemons)
    assert declared(old)
    assert declared(old) - declared(new) == set()
    for method in old.members.values():
        if isinstance(method, scanner._Method):
            for field, kind in new.get_method(method.name).in_type.fields.items():
                assert field in method.in_type.fields or isinstance(kind, scanner._Maybe)


def test_every_varlink_method_replies_as_it_did(daemons):
    calls = {
        "io.docd.FlushCaches": {},
        "io.docd.Query": {"name": "www.test", "family": "ipv4", "search": False, "trace": False},
        "io.docd.DumpCache": {},
        "io.docd.SetLogLevel": {"level": "info"},
        "io.docd.Reload": {},
        "io.docd.Monitor": {},
        "io.systemd.Resolve.ResolveHostname": {"name": "www.test", "family": 10},
        "io.systemd.Resolve.ResolveAddress": {"family": 2, "address": [192, 0, 2, 1]},
        "io.systemd.Resolve.ResolveRecord": {"name": "text.test", "type": 16},
    }

    def call(docd, method):
        with Connection(docd.varlink_path) as connection:
            return connection.call(method, calls[method], more=method.endswith("Monitor"))

    for method in calls:
        old, new = (call(docd, method) for docd in daemons)
        assert "error" not in old
        check_kept(old, new, True, method)
