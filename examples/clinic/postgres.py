"""Starts a PostgreSQL that lasts as long as the mesh."""

import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg

from examples.fleet.mesh import Mesh, free_port


def start(mesh: Mesh) -> str:
    """Return the URL of a database with the records. Its password is in no file and on no command line."""
    data, port, password = mesh.dir / "postgres", free_port(), secrets.token_hex(16)
    initdb = [*program("initdb"), f"--pgdata={data}", "--username=records", "--no-sync", "--no-locale"]
    secured = ["--encoding=UTF8", "--auth=scram-sha-256", "--pwfile=/dev/stdin"]
    subprocess.run([*initdb, *secured], input=password, text=True, stdout=subprocess.DEVNULL, check=True)
    postgres = [*program("postgres"), "-D", str(data), "-h", "127.0.0.1", "-p", str(port), "-k", ""]
    mesh.start("postgres", postgres, "ready to accept connections")
    mesh.wait()

    url = f"postgresql://records:{password}@127.0.0.1:{port}/postgres"
    with psycopg.connect(url) as database:
        database.execute(Path(__file__).with_name("history.sql").read_bytes())
    print(f"PostgreSQL listens on 127.0.0.1:{port}. Only the record server gets its password.", flush=True)
    return url


def program(name: str) -> list[str]:
    path = shutil.which(name)
    if not path and shutil.which("pg_config"):  # Debian keeps the server's programs off PATH
        path = shutil.which(name, path=subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
    if not path:
        sys.exit(f"{name} was not found: install PostgreSQL's server, and put it or pg_config on PATH")
    # PostgreSQL refuses root, which in a user namespace of its own goes by another name.
    return ["unshare", "--map-user=nobody", path] if os.geteuid() == 0 else [path]
