"""How one part of the weights gets from the learner to the actors: by a mapped file on its own
machine, and by the store and a relay to any other."""

from collections.abc import Mapping

import numpy as np

from paceline_base.packing import pack, unpack
from paceline_services.store.interface import Store
from paceline_services.weights.blob import Version, decode_weights, encode_weights
from paceline_services.weights.mapped_file import (
    Load,
    MappedWeightsReader,
    MappedWeightsWriter,
    WeightsLocation,
)

# Redis gives a value of 8 MB or more fresh pages each time, which triples the cost of moving it.
_PIECES = 32
_ASKED = "asked"  # Set once a reader has found the mapped file out of reach. All parts share it.


class WeightsRoute:
    def __init__(self, store: Store, key: str, prefix: str, maps_files: bool) -> None:
        """The route keeps to the fields of the hash `key` whose names begin with `prefix`."""
        self._store, self._key = store, key
        self._version, self._place = f"{prefix}version", f"{prefix}location"
        self._stored, self._copied_at = f"{prefix}stored", f"{prefix}copied_at"
        self.fetched_copied_at = 0.0  # When the learner copied the version that was last fetched.
        self._pieces = [f"{prefix}weights:{number}" for number in range(_PIECES)]
        self._file_writer: MappedWeightsWriter | None = None
        self._relayed: dict[str, bytes] = {}
        self._file_reader = MappedWeightsReader() if maps_files else None

    def _write_file(self, weights: Mapping[str, np.ndarray]) -> bytes:
        if self._file_writer is None or not self._file_writer.fits(weights):
            self._file_writer = MappedWeightsWriter()
        return pack(self._file_writer.put(weights))

    def publish(
        self, version: Version, weights: Mapping[str, np.ndarray], copied_at: float
    ) -> None:
        """Writes to the mapped file, and also to the store once a reader has asked for that."""
        message: dict[str, bytes | memoryview] = {self._version: pack(version)}
        message |= {self._place: self._write_file(weights), self._copied_at: pack(copied_at)}
        if self._store.read(self._key, _ASKED):
            view = memoryview(encode_weights(version, weights))
            size = -(-len(view) // _PIECES)
            message |= {
                name: view[i * size : (i + 1) * size] for i, name in enumerate(self._pieces)
            }
            message[self._stored] = message[self._version]
        self._store.write(self._key, message)

    def lacks(self, version: Version) -> bool:
        """Returns whether some actor cannot get this version."""
        found = self._store.read(self._key, self._version, _ASKED, self._stored)
        return found.get(self._stored if _ASKED in found else self._version) != pack(version)

    def relay(self, node: str) -> None:
        """Puts any newer weights in a mapped file of this process, for the actors on its node."""
        version, place = self.version_field(node), self._place_field(node)
        found = self._store.read(self._key, _ASKED, self._stored, version, place)
        if _ASKED not in found:
            self._store.write(self._key, {_ASKED: b""})
        is_new = self._stored in found and found[self._stored] != self._relayed.get(version)
        if is_new and (fetched := self._fetch_stored()):
            self._relayed = {version: pack(fetched[0]), place: self._write_file(fetched[1])}
            self._relayed[self._copied_at_field(node)] = pack(self.fetched_copied_at)
        if self._relayed and found.get(place) != self._relayed[place]:
            self._store.write(self._key, self._relayed)

    def version_field(self, relay: str | None) -> str:
        """Names the field that holds the newest version that a reader behind this relay can get."""
        return f"{self._version}:{relay}" if relay else self._version

    def _place_field(self, relay: str | None) -> str:
        return f"{self._place}:{relay}" if relay else self._place

    def _copied_at_field(self, relay: str | None) -> str:
        return f"{self._copied_at}:{relay}" if relay else self._copied_at

    def fetch(self, load: Load, relay: str | None) -> Version | None:
        """Loads the newest version and returns it. After None, what was loaded must not be used."""
        version, location = self.version_field(relay), self._place_field(relay)
        copied_at = self._copied_at_field(relay)
        if not (found := self._store.read(self._key, version, location, copied_at)):
            return None
        place = WeightsLocation(*unpack(found[location]))
        if self._file_reader and self._file_reader.reaches(place):
            is_whole = self._file_reader.read(place, load)
            self.fetched_copied_at = unpack(found[copied_at])
            return Version(*unpack(found[version])) if is_whole else None
        if not (fetched := self._fetch_stored()):
            self._store.write(self._key, {_ASKED: b""})
            return None
        load(fetched[1])
        return fetched[0]

    def _fetch_stored(self) -> tuple[Version, dict[str, np.ndarray]] | None:
        found = self._store.read(self._key, self._copied_at, *self._pieces)
        if self._pieces[0] not in found:
            return None
        self.fetched_copied_at = unpack(found[self._copied_at])
        return decode_weights(b"".join(found[name] for name in self._pieces))
