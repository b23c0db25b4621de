"""The HCL2 language as Nomad reads it. This package knows nothing of a job's fields.

`load` gives a `Document`, whose job `Block` a decoder walks: `Body.content` for a block with known
fields, `Body.attributes` for a map, and `Body.free_form` for a driver's configuration.
"""

from .bodies import Attribute, Block
from .document import load
from .files import Files
from .problems import HclError

__all__ = ["Attribute", "Block", "Files", "HclError", "load"]
