"""A side of a benchmark that is several ranks."""

from __future__ import annotations

import contextlib
import io
import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rushlight._bench.sides import BenchmarkError, environment

SECONDS_TO_END = 10


class Team:
    """Workers that each take every call. Between calls they wait on a socket, and so use no processor."""

    def __init__(
        self,
        name: str,
        ranks: int,
        threads: int,
        peer_python: str | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self._processes: list[subprocess.Popen[bytes]] = []
        self._channels: list[io.BufferedRWPair] = []
        variables = environment(threads, ours=peer_python is None) | dict(settings or {})
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            stack.callback(self._end)
            # Gloo's ranks meet through a file, and then talk over the loopback interface.
            self.init_method = None if peer_python is None else (folder / "meeting").as_uri()
            program = [str(Path(__file__).with_name("worker.py")), str(folder / "calls")]
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(program[1])
                listener.listen(ranks)
                if peer_python is None:
                    launcher = [sys.executable, "-m", "rushlight", "run", "--nproc", str(ranks)]
                    self._start([*launcher, *program], variables | {"PYTHONSAFEPATH": "1"})
                else:
                    for rank in range(ranks):
                        place = {"RANK": str(rank), "WORLD_SIZE": str(ranks), "GLOO_SOCKET_IFNAME": "lo"}
                        self._start([peer_python, "-P", *program], variables | place)
                self._accept(listener, ranks)
            self._cleanup = stack.pop_all()

    def _start(self, command: list[str], variables: dict[str, str]) -> None:
        self._processes.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=2, env=variables))

    def _accept(self, listener: socket.socket, ranks: int) -> None:
        listener.settimeout(0.1)
        while len(self._channels) < ranks:
            if any(process.poll() is not None for process in self._processes):
                raise BenchmarkError(f"the side '{self.name}' could not start; its own message is above.")
            with contextlib.suppress(TimeoutError), listener.accept()[0] as connection:
                self._channels.append(connection.makefile("rwb"))

    def _end(self) -> None:
        for channel in self._channels:
            with contextlib.suppress(OSError):
                channel.close()
        for process in self._processes:
            try:
                process.wait(SECONDS_TO_END)
            except subprocess.TimeoutExpired:
                process.terminate()
                process.wait()

    def __enter__(self) -> Team:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def call(self, method: str, *arguments: object) -> list[Any]:
        """Has all ranks run one of the methods in worker.py, and returns their results in no particular order."""
        try:
            for channel in self._channels:
                channel.write(json.dumps([method, *arguments]).encode() + b"\n")
                channel.flush()
            return [json.loads(channel.readline()) for channel in self._channels]
        except (OSError, ValueError):
            raise BenchmarkError(f"the side '{self.name}' failed in {method}; its own message is above.") from None
