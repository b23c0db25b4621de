"""Says where a file is not text in the encoding that it was read in."""

from meshplan._text import decode, decoded_text
from meshplan.v1.input_pb2 import File, JobFile
from meshplan_server.base.problems import FileProblem, Problem
from meshplan_server.base.source import Source, Span

__all__ = ["REPLACEMENT", "DecodedFile", "bytes_of", "decoded_text"]

REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


def bytes_of(file: JobFile | File) -> bytes:
    """A request gives a file's content either as bytes or as text."""
    return file.data or file.text.encode()


class DecodedFile:
    def __init__(self, name: str, data: bytes) -> None:
        self.data = data
        text, self.encoding = decode(data)
        self.source = Source(name, text)

    def damage(self) -> FileProblem | None:
        """The first bytes that are not text, if there are any.

        Nomad accepts such bytes in a comment, so they matter only if the file cannot be read, or
        if a value that was read from it holds `REPLACEMENT`.
        """
        text = self.source.text
        if "\0" in text[:2]:
            # The line is not shown, because masking cannot recognise a secret among zero bytes.
            place = Span(Source(self.source.name, ""), 0, 0)
            cause = "the file holds zero bytes, as in UTF-16 with no byte order mark, or UTF-32"
        elif text.count(REPLACEMENT) > self.data.count(REPLACEMENT.encode(self.encoding)):
            offset = text.index(REPLACEMENT)
            place = Span(self.source, offset, offset + 1)
            cause = f"this is not {self.encoding}, and the file names no other encoding"
        else:
            return None
        return Problem("invalid-encoding", place, cause, "save the file as UTF-8")
