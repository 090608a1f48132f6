"""A real PostgreSQL server of the tests' own."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

from .services import free_port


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

    def remove(self):
        self.control("stop", "immediate")
        shutil.rmtree(self.folder)
