"""Gives a server dynamic host volumes, by adding them to a saved state.

A server registers such a volume only by calling its client, and a simulated client takes no calls.
"""

import gzip
import hashlib
import io
import json
import tarfile
import uuid
from collections.abc import Iterable, Sequence

import msgpack

from tests.lab.nodes import Json, node_id

_HOST_VOLUME_RECORD = bytes([31])  # in a saved state, each record follows a byte for its type


def dynamic_volume(
    node: int, name: str, access_modes: Sequence[str], namespace: str = "default"
) -> Json:
    """A volume on the `custom_node` of this number, which must list it in `dynamic_volumes`."""
    return {
        "ID": str(uuid.uuid5(uuid.UUID(node_id(node)), name)),
        "Name": name,
        "Namespace": namespace,
        "NodeID": node_id(node),
        "NodePool": "default",
        "HostPath": f"/srv/{name}",
        "State": "ready",
        "RequestedCapabilities": [
            {"AccessMode": mode, "AttachmentMode": "file-system"} for mode in access_modes
        ],
    }


def with_volumes(state: bytes, volumes: Iterable[Json]) -> bytes:
    """`state` is what `Server.save` returned, and the result is for `Server.restore`."""
    with tarfile.open(fileobj=io.BytesIO(state)) as archive:
        meta, records = (archive.extractfile(name).read() for name in ("meta.json", "state.bin"))
    records += b"".join(_HOST_VOLUME_RECORD + msgpack.packb(volume) for volume in volumes)
    meta = json.dumps(json.loads(meta) | {"Size": len(records)}).encode()
    files = {"meta.json": meta, "state.bin": records}
    sums = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
    files["SHA256SUMS"] = "".join(sums).encode()
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
        size = packed.tell() + 2 * tarfile.BLOCKSIZE  # Nomad refuses the padding after the end
    return gzip.compress(packed.getvalue()[:size])
