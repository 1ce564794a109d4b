"""The store in which data-parallel learners exchange their addresses. The driver keeps it."""

import socket
import tempfile
from typing import TYPE_CHECKING

import psutil
import ray

if TYPE_CHECKING:
    from torch.distributed import Store

Address = str | tuple[str, int]  # A folder, or a host and port.


class PeerLostError(Exception):
    """A learner's connection to another one broke. The cause lies with the other one, or the
    network."""


class Rendezvous:
    def __init__(self, driver_ip: str) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="paceline-learners")
        self.address: Address = self._folder.name
        self._server: Store | None = None
        # torch's server looks up its clients' names, which a local run must not do.
        if driver_ip != "127.0.0.1":
            from torch.distributed import TCPStore

            listener = socket.create_server((driver_ip, 0))  # Its own would take every interface.
            self.address = host, port = listener.getsockname()
            self._server = TCPStore(
                host, port, None, True, wait_for_workers=False, master_listen_fd=listener.detach()
            )

    def close(self) -> None:
        self._server = None
        self._folder.cleanup()


def open_store(address: Address, incarnation: int) -> "Store":
    from torch.distributed import FileStore, PrefixStore, TCPStore

    if isinstance(address, str):
        return FileStore(f"{address}/{incarnation}")
    return PrefixStore(str(incarnation), TCPStore(*address))


def own_interface() -> str:
    """The one with the address under which Ray knows this node."""
    node_ip, interfaces = ray.util.get_node_ip_address(), psutil.net_if_addrs().items()
    return next((name for name, has in interfaces if node_ip in (a.address for a in has)), "lo")
