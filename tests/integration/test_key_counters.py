"""Every way in which a second counter could meet an OSCORE key on one machine."""

import os
import shutil

import dns.rcode
import pytest

from control_support import NOBODY, docctl_as_nobody, objects
from curve_support import ZONE, resolves
from key_support import NO_LEAK_CHECK, cover, cover_etc, require_real_root
from rig import docctl, namespaces, oscore_pair, require, run
from rig.nonces import ciphertexts_by_nonce


@pytest.fixture
def chain(lab):
    """Whatever a test does, no nonce may cross the link twice."""
    chain = lab.chain("oscore", lab.dns_server(ZONE))
    chain.key = chain.link.oscore.device
    chain.server = [f"@coap://127.0.0.1:{chain.relay.port}/", "--oscore", chain.key]
    yield chain
    found = ciphertexts_by_nonce(chain.relay.captured, chain.link.oscore)
    assert [nonce for nonce, ciphertexts in found.items() if len(ciphertexts) > 1] == []


def require_marks(key):
    try:
        os.setxattr(key, "user.trial", b"")
    except OSError as error:
        require(False, f"no extended attributes: {error}")


def own_state(lab):
    folder = lab.dir / "mine"
    folder.mkdir()
    os.chown(folder, NOBODY, NOBODY)
    return ["--state-directory", folder]


def assert_refused(result, cause):
    assert result.returncode == 2
    assert cause in result.stderr


def assert_key_is_not_used(stub):
    assert stub.query("name9.test").rcode() == dns.rcode.SERVFAIL
    stub.wait_for_log("already has a counter")


def test_a_user_cannot_count_beside_a_running_daemon(lab, chain):
    require_real_root()
    chain.key.chmod(0o644)
    mine, env = own_state(lab), {"DOCD_RUNTIME_DIR": chain.stub.runtime_dir}
    copy = shutil.copy(chain.key, lab.dir / "copy.device.oscore")
    for _ in ("before the daemon has used the key", "and after"):
        for key in (chain.key, copy):
            query = ["query", *chain.server[:-1], key, *mine, "name2.test"]
            assert_refused(docctl_as_nobody(lab, *query, env=env), "already has a counter")
        assert resolves(chain.stub, 1)


def test_a_directory_that_cannot_be_searched_is_not_taken_for_empty(lab, chain):
    require_real_root()
    require_marks(chain.key)
    chain.key.chmod(0o644)
    assert resolves(chain.stub, 1)
    chain.stub.stop()
    result = docctl_as_nobody(lab, "query", *chain.server, *own_state(lab), "name2.test")
    assert_refused(result, f"whether the key has a counter in {chain.stub.state_dir}")


def test_a_user_may_count_for_a_key_that_the_daemon_lacks(lab, chain):
    require_real_root()
    other = lab.gateway("oscore", chain.dns)
    other.oscore.device.chmod(0o644)
    assert resolves(chain.stub, 1)
    query = ["query", f"@{other.uri}", "--oscore", other.oscore.device, *own_state(lab)]
    env = {"DOCD_RUNTIME_DIR": chain.stub.runtime_dir} | NO_LEAK_CHECK
    assert docctl_as_nobody(lab, *query, "-4", "name2.test", env=env).returncode == 0


@pytest.mark.namespaces
def test_the_counter_of_a_stopped_daemon_with_files_of_its_own(lab, chain):
    require_marks(chain.key)
    var_lib, etc = cover(lab, "/var/lib"), cover_etc(lab)
    query = ["query", *chain.server, "-4", "name2.test"]
    assert resolves(chain.stub, 1)
    chain.stub.stop()
    assert_refused(docctl(*query), f"already has a counter, {chain.stub.state_dir}/")

    # As under the units, whose user may read the file but not mark it.
    os.removexattr(chain.key, "user.docd.oscore-state")
    chain.key.chmod(0o640)
    assert_refused(docctl(*query), "cannot tell whether it has one elsewhere")
    shutil.copy(chain.stub.config_file, etc / "radio.conf")
    assert_refused(docctl(*query, "--state-directory", lab.dir / "new"), "for docd@radio")
    assert list(var_lib.iterdir()) == []
    docctl(*query, "--instance", "radio", check=True)


def test_a_daemon_marks_its_key_before_it_gives_up_root(lab, chain):
    require_real_root()
    require_marks(chain.key)
    chain.stub.stop()
    chain.stub.env |= NO_LEAK_CHECK
    chain.stub.configure(f"{chain.stub.config}\nUser=nobody")
    assert resolves(chain.stub.start(), 1)
    chain.stub.stop()
    result = docctl("query", *chain.server, "--state-directory", lab.dir / "new", "name2.test")
    assert_refused(result, "already has a counter")


def test_state_must_move_with_its_directory(lab, chain):
    require_marks(chain.key)
    stub, config, moved = chain.stub, chain.stub.config, lab.dir / "moved"
    assert resolves(stub, 1)
    assert_key_is_not_used(lab.docd(config))

    stub.stop()
    shutil.copytree(stub.state_dir, moved)
    stub.configure(f"{config}\nStateDirectory={moved}")
    assert resolves(stub.start(), 2)
    stub.stop()
    stub.configure(config)  # back to the copy that is behind now
    assert_key_is_not_used(stub.start())


def test_a_daemon_does_not_count_after_docctl_elsewhere(lab, chain):
    require_marks(chain.key)
    state = ["--state-directory", lab.dir / "trial"]
    docctl("query", *chain.server, *state, "-4", "name2.test", check=True)
    assert_key_is_not_used(chain.stub)


@pytest.mark.namespaces
def test_two_units_do_not_count_for_one_key(lab, chain):
    cover(lab, "/var/lib")
    chain.stub.stop()
    copy = shutil.copyfile(chain.key, lab.dir / "copy.device.oscore")
    first = lab.docd(f"{chain.stub.config}\nStateDirectory=/var/lib/docd-one")
    assert resolves(first, 1)
    assert_key_is_not_used(lab.docd(chain.stub.config.replace(str(chain.key), str(copy))))

    # The gateway's own numbers, with which it challenges a device after a restart.
    gateway, config = chain.gateway, chain.gateway.config
    gateway.stop()
    shutil.move(gateway.state_dir, "/var/lib/docd-gateway")
    gateway.configure(f"{config}\nStateDirectory={lab.dir}/forgotten")
    gateway.start()
    first.reload(f"{first.config}\nTimeout=500ms")
    assert first.query("name2.test").rcode() == dns.rcode.SERVFAIL
    gateway.wait_for_log("already has a counter, /var/lib/docd-gateway/")


@pytest.mark.namespaces
def test_a_key_and_its_state_on_tmpfs(lab):
    memory = lab.dir / "memory"
    memory.mkdir()
    namespaces.empty_folder(memory)
    lab.callback(run, "umount", "-l", memory)
    upstream = f"[Upstream]\nURI=coap://127.0.0.1:1/\nOSCORE={oscore_pair(memory).device}"
    docd = lab.docd(f"{upstream}\n[Resolver]\nTimeout=10ms\nStateDirectory={memory}/not/yet")
    docd.wait_for_log("both on tmpfs.*use EDHOC=")
    (state,) = (f for f in objects(docd.docctl("doctor", "--json")) if f["check"] == "state")
    assert state["verdict"] == "problem"
    assert "EDHOC=" in state["fix"]
