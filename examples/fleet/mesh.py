"""Runs a gateway, and each node with its sidecar, as processes on loopback."""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PATIENCE = 300  # seconds for a start, in which the gateway may download its search model


def free_port() -> int:
    # A closed connection keeps the kernel from giving the port to anyone else for a while.
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def on_stop(handler: Callable[..., object]) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C, which in the middle of a process's start would lose track of it."""
    caught = []
    on_stop(lambda number, _: caught.append(number))
    yield
    on_stop(signal.default_int_handler)
    if caught:
        raise KeyboardInterrupt


class Mesh:
    def __init__(self, cleanup: ExitStack, policy: Path, embedder: str) -> None:
        self.dir = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="irca-fleet-")))
        self.data = self.dir / "gateway"
        self.egress: dict[str, str] = {}
        self._cleanup = cleanup
        self._starting: list[tuple[subprocess.Popen[bytes], Path, str]] = []
        self._gateway = f"127.0.0.1:{free_port()}"
        flags = [f"--data={self.data}", f"--policy={policy}", f"--listen={self._gateway}"]
        self.start("gateway", ["irca", "gateway", *flags, f"--embedder={embedder}"], "gateway is ready")
        self.wait()

    def server(self, node: str, module: str, **env: str) -> None:
        """Start an MCP server behind an ingress."""
        url = self._serve(node, module, env)
        self._sidecar(node, f"--listen=127.0.0.1:{free_port()}", f"--upstream={url}/mcp")

    def agent(self, node: str, module: str) -> None:
        """Start an A2A agent, whose sidecar is both its ingress and its egress."""
        self.egress[node] = f"127.0.0.1:{free_port()}"
        url = self._serve(node, module, {"EGRESS_URL": f"http://{self.egress[node]}"})
        ingress = [f"--listen=127.0.0.1:{free_port()}", f"--upstream={url}", "--protocol=a2a"]
        self._sidecar(node, *ingress, f"--egress={self.egress[node]}")

    def client(self, node: str) -> str:
        """Start an egress alone, and return its URL."""
        self.egress[node] = f"127.0.0.1:{free_port()}"
        self._sidecar(node, f"--egress={self.egress[node]}")
        return f"http://{self.egress[node]}"

    def operate(self, *args: str) -> str:
        """Run an operator's command."""
        return subprocess.check_output(["irca", *args, f"--data={self.data}"], text=True).strip()

    def start(self, name: str, command: list[str], ready: str, **env: str) -> None:
        """Start a process that runs until the end, and logs `ready` once it serves."""
        log = self.dir / f"{name}.log"
        with uninterrupted(), log.open("wb") as stderr:
            # In a session of its own Ctrl-C does not reach it, so that all stop in order.
            process = subprocess.Popen(command, env=os.environ | env, stderr=stderr, start_new_session=True)
            self._cleanup.enter_context(process)
            self._cleanup.callback(process.terminate)
        self._starting.append((process, log, ready))

    def wait(self) -> None:
        """Wait until all that was started serves."""
        deadline = time.monotonic() + PATIENCE
        while self._starting:
            process, log, ready = self._starting[0]
            if ready in log.read_text():
                del self._starting[0]
            elif process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{log.stem} did not start:\n{log.read_text()}")
            else:
                time.sleep(0.05)

    def _serve(self, node: str, module: str, env: dict[str, str]) -> str:
        port = free_port()
        url = f"http://127.0.0.1:{port}"
        uvicorn = [
            sys.executable,
            "-u",
            "-m",
            "uvicorn",
            f"{module}:app",
            f"--port={port}",
            "--no-access-log",
        ]
        self.start(node, uvicorn, "Uvicorn running", OTEL_SERVICE_NAME=node, OWN_URL=url, **env)
        return url

    def _sidecar(self, node: str, *flags: str) -> None:
        member = [f"--node={node}", f"--gateway=https://{self._gateway}", f"--data={self.dir / node}"]
        command = ["irca", "sidecar", *member, *flags]
        self.start(f"{node}-sidecar", command, "sidecar is ready", IRCA_JOIN=self.operate("join-token", node))


def run(story: Callable[[Mesh], None], policy: Path) -> None:
    """Start a mesh, tell a story in it, and leave nothing behind."""
    parser = argparse.ArgumentParser(description=story.__doc__)
    parser.add_argument("--stay", action="store_true", help="keep the mesh up afterwards, until Ctrl-C")
    parser.add_argument("--embedder", default="local", help="the gateway's search: lexical needs no download")
    args = parser.parse_args()
    if not shutil.which("irca"):
        sys.exit("irca is not on PATH: run `make install`, and add Go's bin directory")
    for name in list(os.environ):  # irca reads its flags from these, which were meant for another mesh
        if name.startswith(("IRCA_", "BFA_")) and not name.startswith(("IRCA_EMBEDDER_", "IRCA_MODEL_")):
            del os.environ[name]
    on_stop(signal.default_int_handler)

    with suppress(KeyboardInterrupt), ExitStack() as cleanup:
        print(f"Starting. The agents follow {os.getenv('OPENAI_MODEL') or 'their scripts'}.", flush=True)
        mesh = Mesh(cleanup, policy, args.embedder)
        story(mesh)
        if args.stay:
            print(f"\nLogs are in {mesh.dir}. Look around as the operator, or as a node:")
            print(f"  irca status --data {mesh.data}")
            for node, address in mesh.egress.items():
                print(f'  irca discover --egress {address} "what you need"    # as {node}')
            print("The mesh stays up until Ctrl-C.", flush=True)
            signal.pause()
