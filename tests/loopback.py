"""Servers that tests start for themselves, on the loopback address."""

import glob
import os
import select
import shutil
import signal
import socket
import socketserver
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def without_sanitizer():
    """Return the environment for PostgreSQL and Chromium, which hang under AddressSanitizer."""
    return os.environ | {"LD_PRELOAD": ""}


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return outcome


class Forwarder(socketserver.ThreadingTCPServer):
    """One address, which passes each new connection on to the port `target`."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target, self.port = target, self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def finish_request(self, near, address):
        with socket.create_connection(("127.0.0.1", self.target)) as far, suppress(OSError):
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class RedisServer:
    installed = shutil.which("redis-server") is not None

    def __init__(self, folder, *options):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--dir", str(folder), "--save", "", *options]

    def client(self):
        import redis

        return redis.Redis.from_url(self.url)

    def answers(self):
        try:
            with socket.create_connection(("127.0.0.1", self.port), 5) as connection:
                connection.sendall(b"PING\r\n")
                return connection.recv(100).startswith((b"+PONG", b"-NOAUTH"))
        except ConnectionError:
            return False

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        wait_until(self.answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()


class PostgresServer:
    """As root, it runs as the user postgres, in a folder of its own that this user can enter."""

    programs = next(iter(sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True)), "")  # noqa: PTH207
    installed = bool(programs) and os.name == "posix"

    def __init__(self, *options, password=None, encoding="UTF8"):
        self.port, self.options, self.password = free_port(), options, password
        self.encoding = encoding
        self.url = f"postgresql://satcore@127.0.0.1:{self.port}/postgres"

    def client(self):
        import psycopg

        return psycopg.connect(self.url, autocommit=True, password=self.password)

    def answers(self):
        command = [f"{self.programs}/pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run(command, check=False, **self.how).returncode == 0

    def start(self):
        command = [f"{self.programs}/postgres", "-D", "data", "-h", "127.0.0.1", "-k", ""]
        command += ["-p", str(self.port), *self.options]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.how)
        wait_until(self.answers)

    def kill(self):
        self.process.send_signal(signal.SIGQUIT)  # as a crash would, but with its children
        self.process.wait()

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp())
        self.how = {"cwd": self.folder, "user": "postgres" if os.geteuid() == 0 else None}
        self.how["env"] = without_sanitizer()
        (self.folder / "password").write_text(self.password or "unused")
        if self.how["user"]:
            shutil.chown(self.folder, "postgres")
        command = [f"{self.programs}/initdb", "--no-sync", "-U", "satcore", "--pwfile=password"]
        command += ["-A", "scram-sha-256" if self.password else "trust"]
        command += ["--locale=C", "-E", self.encoding, "data"]
        subprocess.run(command, check=True, capture_output=True, **self.how)
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()
        shutil.rmtree(self.folder)
