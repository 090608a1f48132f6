"""A real PostgreSQL server of the tests' own."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from .services import Process, free_port


class Postgres:
    def __init__(self, initdb):
        self.programs, self.port = Path(initdb).resolve().parent, free_port()
        self.folder = tempfile.mkdtemp()
        # It refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.run("initdb", "--no-sync", "--auth=trust", "--username=qloop", "--encoding=UTF8")
        self.control("start")

    def run(self, program, *arguments):
        command = [self.programs / program, "-D", f"{self.folder}/data", *arguments]
        subprocess.run(
            command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )

    def control(self, action, mode="fast"):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self.run("pg_ctl", action, "-w", "-m", mode, "-l", f"{self.folder}/log", "-o", options)

    def new_store(self):
        server, name = f"postgresql://qloop@127.0.0.1:{self.port}", f"store_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    @contextmanager
    def pooled(self, pgbouncer):
        """A new store behind PgBouncer, where each transaction may get another connection."""
        port, folder = free_port(), Path(self.folder)
        (folder / "users").write_text('"qloop" ""\n')
        (folder / "pooler.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n"
        )
        pooler = Process([pgbouncer, "pooler.ini"], self.folder, user=self.user)
        try:
            pooler.await_log("process up")
            yield self.new_store().replace(f":{self.port}/", f":{port}/")
        finally:
            pooler.kill()

    def remove(self):
        self.control("stop", "immediate")
        shutil.rmtree(self.folder)
