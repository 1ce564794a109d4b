"""Runs cells in a real Jupyter kernel, as a notebook's front end does."""

import queue
from contextlib import contextmanager, suppress

import psutil
import pytest
from jupyter_client.manager import start_new_kernel


class Kernel:
    def __init__(self, manager, client):
        self._manager, self._client = manager, client
        self.process = psutil.Process(manager.provisioner.pid)

    def run(self, cell, interrupt_when=None):
        """Returns the cell's outputs, each as its message's content with its `type`."""
        request, outputs = self._client.execute(cell, stop_on_error=False), []
        while True:
            if interrupt_when and interrupt_when():
                self._manager.interrupt_kernel()
                interrupt_when = None
            try:
                message = self._client.get_iopub_msg(timeout=0.2)
            except queue.Empty:
                assert self._manager.is_alive(), outputs
                continue
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                return outputs
            if message["msg_type"] not in ("status", "execute_input"):
                outputs.append(message["content"] | {"type": message["msg_type"]})

    def succeed(self, cell):
        outputs = self.run(cell)
        errors = of_type(outputs, "error")
        assert not errors, errors[0]["evalue"]
        return outputs

    def value(self, cell):
        """Returns the plain text of the cell's result."""
        return of_type(self.succeed(cell), "execute_result")[0]["data"]["text/plain"]

    def children(self):
        with suppress(psutil.NoSuchProcess):
            return self.process.children(recursive=True)
        return []


def of_type(outputs, *types):
    return [output for output in outputs if output["type"] in types]


@contextmanager
def private_jupyter(folder):
    """Keeps the user's own kernels and settings out of a test, and its files out of their home."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
            patch.setenv(name, str(folder / ".jupyter"))
        yield


@contextmanager
def jupyter_kernel(folder):
    with private_jupyter(folder):
        manager, client = start_new_kernel(cwd=str(folder), startup_timeout=240)
    try:
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
