"""The types of a template's values, and what the lists, maps and records among them hold."""

import enum


class Kind(enum.Enum):
    """A value's type in Go, as a message names it. Go never converts one into another."""

    ANY = "any value"  # the type is not known
    NOTHING = "nothing"
    STRING = "a string"
    BOOL = "a boolean"
    INT = "a whole number"  # Go's `int`, or a whole number whose width is not known
    INT64 = "a 64-bit number"
    FLOAT = "a decimal number"

    LIST = "a list of any values"
    STRINGS = "a list of strings"
    INTS = "a list of numbers"
    INSTANCES = "a list of instances in Consul"
    NOMAD_INSTANCES = "a list of instances in Nomad"
    SERVICES = "a list of services"
    NODES = "a list of nodes"
    PAIRS = "a list of keys"
    PATHS = "a list of Nomad variables"
    OTHER_LIST = "a list of lists or records"

    DICT = "a map of any values"
    STRING_MAP = "a map of strings"
    GROUPS = "a map of groups"
    VARIABLE = "a Nomad variable"

    INSTANCE = "an instance in Consul"
    NOMAD_INSTANCE = "an instance in Nomad"
    SERVICE = "a service"
    NODE = "a node"
    PAIR = "a key with its value"
    PATH = "a listed Nomad variable"
    ITEM = "an item of a Nomad variable"
    SECRET = "a secret"
    CERTIFICATE = "a certificate"

    # What `nomadVar` gives in the first rendering, in the releases where that is no empty map.
    UNREAD_VARIABLE = "a Nomad variable that has not been read yet"
    SCRATCH = "the scratch pad"
    LOOP = 'the result of "loop"'
    TIME = "a time"
    OBJECT = "an object"  # one of another type, whose fields and methods are not listed here


WHOLE_NUMBERS = (Kind.INT, Kind.INT64)
NUMBERS = (*WHOLE_NUMBERS, Kind.FLOAT)
SCALARS = (Kind.STRING, Kind.BOOL, *NUMBERS)

# Each kind of list or map, with the kind of what is in it.
LISTS = {
    Kind.LIST: Kind.ANY,
    Kind.STRINGS: Kind.STRING,
    Kind.INTS: Kind.INT,
    Kind.INSTANCES: Kind.INSTANCE,
    Kind.NOMAD_INSTANCES: Kind.NOMAD_INSTANCE,
    Kind.SERVICES: Kind.SERVICE,
    Kind.NODES: Kind.NODE,
    Kind.PAIRS: Kind.PAIR,
    Kind.PATHS: Kind.PATH,
    Kind.OTHER_LIST: Kind.ANY,
}
MAPS = {
    Kind.DICT: Kind.ANY,
    Kind.STRING_MAP: Kind.STRING,
    Kind.GROUPS: Kind.ANY,
    Kind.VARIABLE: Kind.ITEM,
}
ELEMENTS = LISTS | MAPS | {Kind.LOOP: Kind.INT64}  # all that `range` can go through

# The fields and methods of each record, by the kind of what they give. A later release of
# consul-template has only added to them. On a Nomad variable they hide an item of the same name.
_FIELDS = {
    Kind.INSTANCE: {
        Kind.STRING: "Address ID Name Node NodeAddress NodeID Status",
        Kind.INT: "Port",
        Kind.STRINGS: "Tags",
        Kind.STRING_MAP: "NodeMeta NodeTaggedAddresses ServiceMeta",
        Kind.ANY: "Checks ServiceTaggedAddresses Weights",
    },
    Kind.NOMAD_INSTANCE: {
        Kind.STRING: "Address AllocID Datacenter ID JobID Name Node",
        Kind.INT: "Port",
        Kind.STRINGS: "Tags",
    },
    Kind.SERVICE: {Kind.STRING: "Name", Kind.STRINGS: "Tags"},
    Kind.NODE: {
        Kind.STRING: "Address Datacenter ID Node",
        Kind.STRING_MAP: "Meta TaggedAddresses",
    },
    Kind.PAIR: {
        Kind.STRING: "Key Path Session Value",
        Kind.INT64: "CreateIndex Flags LockIndex ModifyIndex",
    },
    Kind.PATH: {
        Kind.STRING: "Namespace Path String",
        Kind.ANY: "CreateIndex CreateTime ModifyIndex ModifyTime",
    },
    Kind.VARIABLE: {
        Kind.STRINGS: "Keys Values",
        Kind.DICT: "ItemsMap",
        Kind.ANY: "Metadata Parent Tuples",
    },
    Kind.ITEM: {Kind.STRING: "Key String Value", Kind.ANY: "MarshalJSON Metadata Parent"},
    Kind.SECRET: {
        Kind.DICT: "Data",
        Kind.ANY: "Auth LeaseDuration LeaseID Renewable RequestID Warnings WrapInfo",
    },
    Kind.SCRATCH: {Kind.ANY: "Get Key MapSet MapSetX MapValues Set SetX"},
    Kind.CERTIFICATE: {Kind.STRING: "Cert Key"},
}
FIELDS = {
    record: {name: kind for kind, names in fields.items() for name in names.split()}
    for record, fields in _FIELDS.items()
}


def kind_of_field(kind: Kind, name: str) -> Kind | None:
    """None if a value of that kind has no such field."""
    if kind in (Kind.OBJECT, Kind.TIME):  # a template sees only names that start with a capital
        return Kind.ANY if name[0].isupper() else None
    other = Kind.ANY if kind is Kind.ANY else MAPS.get(kind)
    return FIELDS.get(kind, {}).get(name, other)
