"""The HCL2 language as Nomad reads it. This package knows nothing of a job's fields.

`load` gives a `Document`, whose job `Block` a decoder walks: `Body.content` for a block with known
fields, `Body.attributes` for a map, and `Body.free_form` for a driver's configuration.
"""

from .bodies import Attribute, Block, Body
from .conversion import to_bool, to_int, to_string
from .document import Document, load
from .files import Files
from .plain import Plain, to_int_list, to_plain, to_string_list, to_string_map
from .problems import HclError
from .values import Value, describe

__all__ = [
    "Attribute",
    "Block",
    "Body",
    "Document",
    "Files",
    "HclError",
    "Plain",
    "Value",
    "describe",
    "load",
    "to_bool",
    "to_int",
    "to_int_list",
    "to_plain",
    "to_string",
    "to_string_list",
    "to_string_map",
]
