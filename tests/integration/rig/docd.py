"""One docd process, with a folder of its own."""

import functools
import re
import signal
import socket
import subprocess

import dns.message
import dns.query

from . import programs
from .ports import free_port
from .support import PATIENCE_S, wait_until


class Docd:
    """Made by Lab.docd(). `config` is the text of docd.conf.

    After that text, so that its line numbers hold, come
    - whichever of RuntimeDirectory=, StateDirectory=, HostsFile= and ResolvConf= it does not set,
      pointing at runtime_dir, state_dir, hosts_file and resolv_conf (no hosts, and no search list);
    - a dns:// listener on 127.0.0.1 at dns_port, unless dns_listener=False.

    `arguments` follow docd's own, `prefix` is a command that execs docd (such as prlimit), `env`
    adds variables, and `pass_fds` are inherited. `build` has the programs, as from release.build().
    """

    def __init__(
        self,
        folder,
        config,
        *,
        dns_listener=True,
        arguments=(),
        prefix=(),
        env=None,
        pass_fds=(),
        build=programs.BUILD,
    ):
        self.dir, self.build = folder, build
        self.config_file = folder / "docd.conf"
        self.runtime_dir = folder / "run"
        self.state_dir = folder / "state"
        self.hosts_file = folder / "hosts"
        self.resolv_conf = folder / "resolv.conf"
        self.varlink_path = self.runtime_dir / "io.docd"
        self.dns_port = free_port() if dns_listener else None
        self.arguments, self.prefix, self.pass_fds = arguments, prefix, pass_fds
        self.env = dict(env or {})
        self.process = None
        self._log_file = folder / "log"
        self._notifications = []
        self._notify = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)

        self.runtime_dir.mkdir(parents=True)
        self.state_dir.mkdir(mode=0o700)
        for file in (self.hosts_file, self._log_file):
            file.touch()
        self.resolv_conf.write_text("search .\n")  # or the host name's domain would be one
        self._notify.bind(str(folder / "notify"))
        self._notify.setblocking(False)
        (folder / "notify").chmod(0o666)  # for User=
        self.configure(config)

    def configure(self, config):
        """Writes docd.conf, for the next start or reload."""
        self.config = config
        own = {
            "RuntimeDirectory": self.runtime_dir,
            "StateDirectory": self.state_dir,
            "HostsFile": self.hosts_file,
            "ResolvConf": self.resolv_conf,
        }
        lines = [config, "[Resolver]"]
        for key, path in own.items():
            if not re.search(rf"^\s*{key}\s*=", config, re.IGNORECASE | re.MULTILINE):
                lines.append(f"{key}={path}")
        if self.dns_port:
            lines += ["[Listen]", f"URI=dns://127.0.0.1:{self.dns_port}"]
        self.config_file.write_text("\n".join(lines) + "\n")

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        """Standard output and error, of all runs so far."""
        return self._log_file.read_text(errors="backslashreplace")

    @property
    def notifications(self):
        """The sd_notify lines of this run, such as "READY=1"."""
        try:
            while True:
                self._notifications += self._notify.recv(4096).decode().splitlines()
        except BlockingIOError:
            return self._notifications

    def wait_for_log(self, pattern):
        """Waits until a regular expression matches the log, and returns the match."""
        return wait_until(lambda: re.search(pattern, self.log), f"{pattern!r} in the log")

    def _command(self):
        docd = programs.program("docd", self.build)
        return [*self.prefix, docd, "-c", self.config_file, *self.arguments]

    def check(self):
        """The result of `docd --check`."""
        return programs.run(*self._command(), "--check", env=self.env)

    def start(self):
        """Starts docd and waits for READY=1."""
        self._spawn()
        self._wait_for_ready(1)
        return self

    def try_start(self):
        """Starts docd, and says whether it serves. If not, it must have given up in good order."""
        old = len(self.log)  # READY=1 takes an allocation, and the line in the log does not
        self._spawn()
        wait_until(
            lambda: self.process.poll() is not None or "ready: " in self.log[old:], "a start"
        )
        if self.process.poll() is None:
            return True
        status, self.process = self.process.returncode, None
        assert status in (1, 2) and self.log[old:], f"docd exited with {status}:\n{self.log}"
        return False

    def _spawn(self):
        assert self.process is None, "docd is already running"
        self.notifications.clear()
        with self._log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [str(word) for word in self._command()],
                env=programs.environment({"NOTIFY_SOCKET": self._notify.getsockname()} | self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=self.pass_fds,
            )

    def _wait_for_ready(self, count):
        def is_ready():
            if (status := self.process.poll()) is not None:
                self.process = None
                raise AssertionError(f"docd exited with {status}:\n{self.log}")
            return self.notifications.count("READY=1") >= count

        wait_until(is_ready, "READY=1")

    def reload(self, config=None):
        """Sends SIGHUP, after writing `config` if given, and waits for the next READY=1."""
        if config is not None:
            self.configure(config)
        count = self.notifications.count("READY=1")
        self.process.send_signal(signal.SIGHUP)
        self._wait_for_ready(count + 1)

    def _end(self, signal_number, expected_status):
        process, self.process = self.process, None
        process.send_signal(signal_number)
        try:
            status = process.wait(PATIENCE_S)
        finally:
            process.kill()
        assert status == expected_status, f"docd exited with {status}:\n{self.log}"

    def stop(self):
        """SIGTERM; the exit must be clean."""
        self._end(signal.SIGTERM, 0)

    def kill(self):
        """kill -9; docd must have been alive until then."""
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def abandon(self):
        """Ends docd in whatever state it is, and forgets its log."""
        if process := self.process:
            self.process = None
            process.kill()
            process.wait()
        self.clear_log()

    def clear_log(self):
        self._log_file.write_text("")

    def restart(self):
        """Stops docd if it runs, and starts it with the same ports and state."""
        if self.process:
            self.stop()
        self.start()

    def close(self):
        try:
            if self.process:
                self.stop()
        finally:
            self._notify.close()
            print(f"--- log of {self.dir.name}\n{self.log}")  # pytest shows it on a failure
        programs.assert_no_sanitizer_report(self.log)

    def query(self, question, rdtype="A", *, tcp=False, timeout=PATIENCE_S, **options):
        """Asks the dns:// listener once. Takes a message, or the arguments of make_query()."""
        if not isinstance(question, dns.message.Message):
            question = dns.message.make_query(question, rdtype, **options)
        # A late reply from another test's daemon may reach a port that is used again.
        send = dns.query.tcp if tcp else functools.partial(dns.query.udp, ignore_unexpected=True)
        return send(question, "127.0.0.1", port=self.dns_port, timeout=timeout)

    def docctl(self, *arguments, env=None, **options):
        """Runs docctl against this daemon; the result is that of programs.run()."""
        env = {"DOCD_RUNTIME_DIR": self.runtime_dir} | (env or {})
        return programs.run(programs.program("docctl", self.build), *arguments, env=env, **options)

    def getent(self, database, *keys, env=None, **options):
        """Runs getent through the plugin against this daemon."""
        env = {"LD_LIBRARY_PATH": self.build / "lib"} | (env or {})
        return programs.getent(database, *keys, runtime_dir=self.runtime_dir, env=env, **options)
