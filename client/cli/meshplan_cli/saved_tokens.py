"""Finds credentials in a folder of saved replies.

Earlier releases saved replies whole, and so does a user who writes the folder with `curl`.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from meshplan._text import decoded_text
from meshplan_cli import output


class _Place(NamedTuple):
    files: str  # a pattern for the names in the folder of Nomad's replies
    field: str  # a regular expression for what comes before the credential
    what: str


_PLACES = (
    _Place("acl.*", r'"SecretID"\s*:', "a Nomad token"),
    _Place("agent.self.*", r'"Auth"\s*:', "the Nomad agent's login to Consul"),
    _Place("agent.self.*", r'"\w*Token"\s*:', "a token of the Nomad agent"),
    _Place("job.*", r'"(?:Consul|Vault)Token"\s*:', "a token that a job was submitted with"),
    _Place(
        "allocation.*",
        r'"(?:Consul|Vault)Token"\s*:|"SignedIdentities"\s*:\s*\{\s*"[^"]*"\s*:',
        "an allocation's token",
    ),
    _Place("volume.csi.*", r'"Secrets"\s*:\s*\{\s*"[^"]*"\s*:', "a volume's secret"),
)
# Nomad writes these in place of a credential that it hides, or that there is none of.
_NO_CREDENTIAL = re.compile(r"(?i).*redacted.*|anonymous|acls-disabled")


def warn_of_credentials(folder: str) -> None:
    for file, what in _credentials_in(Path(folder, "nomad")):
        output.complain(
            f"warning: {file} holds {what}. Rotate it, since anyone who had this folder can use"
            " it. Then delete every copy of the folder, and save the replies again."
        )


def _credentials_in(folder: Path) -> Iterator[tuple[Path, str]]:
    for place in _PLACES:
        for file in sorted(folder.glob(place.files)):
            try:
                text = decoded_text(file.read_bytes())
            except OSError:
                continue  # a command that needs this file reports the error
            values = re.findall(rf'(?:{place.field})\s*"([^"]+)"', text)
            if not all(map(_NO_CREDENTIAL.fullmatch, values)):
                yield file, place.what
