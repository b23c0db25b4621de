"""Ranks how surely a name is that of a secret, and says which values are harmless even so."""

import enum
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from meshplan_server.base.text import MASK

# Stands for each character of a template action or a `${...}` while the text around it is read.
FILLER = "\x01"


class Rank(enum.IntEnum):
    """How surely a name is that of a secret. The surer it is, the fewer values are shown.

    The comment on each rank gives examples of names, and then the values that are still shown. A
    rank also shows whatever a surer rank shows.
    """

    NONE = 0
    POSSIBLE = 1  # `AUTH_BACKEND`, `SECRET_NAME`: a word or two
    LIKELY = 2  # `APP_KEY`, `TOKEN_GITHUB`: a number, a host or a URL
    CERTAIN = 3  # `DB_PASSWORD`: a switch or a path
    NAMED = 4  # the caller names it: only a reference to a value that is kept elsewhere


class Part(NamedTuple):
    """A secret part of a text."""

    start: int
    end: int
    is_certain: bool = False  # an uncertain plain word is masked here, but not sought elsewhere

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.end


# These are matched against a name's words, in lower case and joined by underscores.
_SURE_WORDS = (
    r"(?:pass(?:word|wd|wort|phrase|code)|secret|token|credential|authorization|bearer|mnemonic"
    r"|pepper|jwt|hmac|(?:basic|digest|master)_?auth|requirepass|seed_?phrase"
    r"|(?:pass|pwd?|pswd?|psk|(?<![a-z])pin)(?![a-z])"
    r"|(?:api|app|access|account|auth|client|crypt(?:ion)?|gossip|licen[cs]e|master|priv(?:ate)?"
    r"|secret|shared|signing|ssh|unseal)_?key"
    r"|(?:recovery|backup|invite|access|auth|activation|registration|setup)_?code)"
)
_UNSURE_WORDS = (
    r"(?:(?:cookie|webhook)s?|(?:key|auth|cred|salt|dsn|hook|signature|conn(?:ection)?_?str(?:ing)?"
    r"|claim|seed|community|licen[cs]e|(?<![a-z])(?:encrypt|pat|sig|t?otp))s?(?![a-z]))"
)
_SURE, _UNSURE = re.compile(_SURE_WORDS), re.compile(_UNSURE_WORDS)
_ENDS_SURE, _ENDS_UNSURE = re.compile(f"{_SURE_WORDS}$"), re.compile(f"{_UNSURE_WORDS}$")
_ENGLISH_PASS = re.compile(r"(?:by|com)pass(?![a-z])")
_OF_NGINX = re.compile(r"(?:proxy|cgi|uwsgi|grpc)_pass$")  # its value is an address
_OF_A_SETTING = re.compile(
    r"_(?:name|prefix|type|mode|method|provider|issuer|audience|realm|role|scope|policy|algorithm"
    r"|format)$"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LONGEST_NAME, _LONGEST_HARMLESS_VALUE = 128, 512

_REFERENCE = re.compile(
    r"\$(?:[A-Z][A-Z0-9_]*|[a-z][a-z_]*|\d)|\$\([^()]*\)|\$\w*\{[\w./$?-]*\}|%[sv]"
    r"|(?:var|local|env)\.[\w.]+|!secret \w+"
)
_SWITCH = re.compile(r"(?i)true|false|yes|no|on|off|null|nil|none|(?:en|dis)abled|[01]")
_PATH = re.compile(
    r"(?:file://)?(?:(?:/[a-z][a-z_.-]*|\x01+|\$[A-Z_]+|\.\.?|~|secrets|local|alloc)/[\w./:\x01-]*"
    r"|[\w./\x01-]+\.(?:key|pem|crt|json|txt|env|ya?ml|p12|jks|conf|keytab|htpasswd))"
)
_NUMBER_OR_ADDRESS = re.compile(
    r"[v-]?\d{1,5}(?:\.\d{1,3}){0,3}|(?:\d{1,9}(?:[a-z]{1,2}|[KMG]i?B?)){1,3}"
    r"|/?(?:[a-z_.-]{1,20}\d?/)+[a-z_.-]{0,20}|/[a-z_.-]{0,20}"
    r"|(?:[a-z0-9\x01-]+\.)+[a-z]{2,12}(?::[\d\x01]+)?|[a-z0-9.\x01-]*:[\d\x01]{2,5}"
)
_URL = re.compile(r"[a-z][\w+:.-]{0,32}://\S*")
_LAST_SEGMENT = re.compile(r"://[^/\s]+/(?:[^\s?]*/)?([\w-]{12,})/?(?:\?|$)")
_A_WORD_OR_TWO = re.compile(
    r"(?:[A-Za-z\x01][a-z\x01]{0,19}|[A-Z]{1,12})?"
    r"(?:(?:[-_./:, ][a-z\x01]|[-_./:, ]?[A-Z])[a-z\x01]{0,19})?"
    r"[-_./:]?\d{0,5}"
)
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|apikey|digest|bot) +")
_RANDOM_RUN = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z]*[0-9])(?=[A-Z0-9]*[a-z])(?=[a-z0-9]*[A-Z])[A-Za-z0-9]{8,}"
)


class Names:
    """Ranks names. It caches the names that it has seen, so it must not outlive its request."""

    def __init__(self, callers_patterns: Sequence[Callable[[str], object]] = ()) -> None:
        self._callers_patterns = callers_patterns
        self._ranks: dict[str, Rank] = {}

    def rank(self, name: str) -> Rank:
        if (rank := self._ranks.get(name)) is None:
            is_named = any(search(name) for search in self._callers_patterns)
            rank = self._ranks[name] = Rank.NAMED if is_named else _rank(name[-_LONGEST_NAME:])
        return rank

    def rank_inside(self, section: Rank, name: str) -> Rank:
        """The rank of a key inside a map or section, such as `[secrets]`, of rank `section`."""
        inherited = {Rank.CERTAIN: Rank.LIKELY, Rank.POSSIBLE: Rank.NONE}.get(section, section)
        return max(inherited, self.rank(name))


def _rank(name: str) -> Rank:
    # In `traefik.http.routers.auth.rule`, the early segments mostly say whose setting it is.
    *owners, last = name.split(".") if name.count(".") > 2 else [name]
    words = _joined_words(last)
    if _ENDS_SURE.search(words):
        return Rank.LIKELY if _OF_NGINX.search(words) else Rank.CERTAIN
    if _SURE.search(words) or (owners and _SURE.search(_joined_words(owners[-1]))):
        return Rank.POSSIBLE if _OF_A_SETTING.search(words) else Rank.LIKELY
    if words not in ("key", "keys", "auth") and _ENDS_UNSURE.search(words):
        return Rank.LIKELY
    is_possible = _UNSURE.search(words) or _SURE.search(_joined_words(".".join(owners)))
    return Rank.POSSIBLE if is_possible else Rank.NONE


def _joined_words(name: str) -> str:
    return _ENGLISH_PASS.sub("", "_".join(_WORD.findall(name)).lower())


def secret_in(value: str, rank: Rank, offset: int = 0) -> Part | None:
    """The part to withhold of a value that stands at `offset`, under a name of this rank."""
    if not rank:
        return None
    start, end = len(value) - len(value.lstrip()), len(value.rstrip())
    if rank is not Rank.NAMED and (scheme := _SCHEME.match(value, start, end)):
        start, rank = scheme.end(), Rank.CERTAIN
    bare = value[start:end]
    if len(bare) <= _LONGEST_HARMLESS_VALUE:
        if is_reference(bare) or _tells_nothing(bare, rank):
            return None
        if rank < Rank.CERTAIN and _URL.fullmatch(bare):
            last = _LAST_SEGMENT.search(bare)
            if not last or _A_WORD_OR_TWO.fullmatch(last[1]):
                return None
            start, end = start + last.start(1), start + last.end(1)
    return Part(offset + start, offset + end, rank >= Rank.CERTAIN)


def is_reference(value: str) -> bool:
    """Whether a value is empty, masked or only looked up at run time, and so gives nothing away."""
    return value in ("", MASK) or bool(_REFERENCE.fullmatch(value))


def looks_random(text: str) -> bool:
    """Whether a text has a long run that mixes digits with both cases of letters."""
    return bool(_RANDOM_RUN.search(text))


def _tells_nothing(value: str, rank: Rank) -> bool:
    if rank is Rank.NAMED or looks_random(value):
        return False
    if _SWITCH.fullmatch(value) or _PATH.fullmatch(value):
        return True
    if rank <= Rank.LIKELY and _NUMBER_OR_ADDRESS.fullmatch(value):
        return True
    return rank is Rank.POSSIBLE and bool(_A_WORD_OR_TWO.fullmatch(value))
