"""Secrets that their own shape gives away: the parts of URLs, tokens, hashes and private keys."""

import re
from collections.abc import Iterator

from meshplan_server.masking.names import Part, Rank, looks_random, secret_in

_BEFORE_THE_HOST = r"@(?!sha256:)(?=[^\s@/?,\"']{0,256}(?:[/?,\s\"']|$))"
_HASHES = r"2[abxy]?|apr1|argon2\w{1,2}|scrypt|pbkdf2[\w-]{0,8}|[1567y]"
_ARGUMENT = r"[\"']?([^\s\"']{1,256})"
# Places where a secret may stand. Each row has a text, in lower case, that is part of the place.
# Its pattern is compiled and run only where that text occurs. The pattern's group is judged as the
# value of a name of the row's rank would be. Every repeat is bounded, as it runs on users' text.
_PLACES = (
    # A password may hold a slash or an `@`, and a user may be a mail address.
    (
        "@",
        Rank.NAMED,
        rf"://[^\s/:\"']{{0,256}}:(?![\d\x01]+[/,?])([^\s\"]{{1,512}}?){_BEFORE_THE_HOST}",
    ),
    ("@", Rank.NAMED, r"(?<![\w.-])[\w.\x01-]{1,64}:(\S{1,256})@(?:tcp|unix)\("),
    ("@", Rank.POSSIBLE, r"://([^\s/:@\"']{8,512}):?@"),
    ("@", Rank.POSSIBLE, r"(?:\w:|:\w{1,64}/)(?!//)([^\s@/:\"']{8,256})@(?!sha256:)[a-z\d]"),
    ("hook", Rank.LIKELY, r"https?://[^\s\"']{0,128}?hook[^\s\"'/]{0,64}/([\w/@.-]{12,})"),
    ("/bot", Rank.NAMED, r"/bot\d{1,16}:([\w-]+)"),
    ("ping", Rank.POSSIBLE, r"https?://[\w.-]{0,64}ping[\w.-]{0,64}/([\w-]{16,})"),
    ("identified", Rank.NAMED, rf"(?i)\bidentified (?:with \w{{1,64}} )?(?:by|as) {_ARGUMENT}"),
    ("bearer ", Rank.POSSIBLE, r"(?i)\bbearer ([\w.~+/=-]{8,})"),
    ("basic ", Rank.POSSIBLE, r"\bBasic ([A-Za-z0-9+/]{8,}=*)"),
    ("$", Rank.NAMED, rf"(\$\$?(?:{_HASHES})\$[\w$./+=,-]{{8,}})"),
    ("sha", Rank.NAMED, r"(?:\{S?SHA\d{0,3}\}|SCRAM-SHA-256\$)([\w+/=$:]{8,})"),
    (" >", Rank.NAMED, r"(?m)^user \S{1,64} [^\n>]{0,256}>(\S+)"),  # a Redis ACL
    # A line of a .pgpass file ends in the password.
    (":", Rank.NAMED, r"(?m)^[^\s:]{1,256}:(?:\d{4,5}|\*)(?::[\w*-]{1,64}){2}:(\S+)$"),
    # On a command line, these are where programs take a password.
    ("-", Rank.LIKELY, rf"(?<![^\s\"'])-[pPaw]\"?,? +(?![\"']?-){_ARGUMENT}"),
    ("-p", Rank.POSSIBLE, r"(?<![^\s\"'])-p(?![a-z._-]++(?![A-Z\d]))([^\s\"'=]{8,256})"),
    ("-p", Rank.CERTAIN, rf"(?:mysql|mariadb)[^\n]{{0,256}}?[ \"]-p(?![\"]){_ARGUMENT}"),
    (
        ":",
        Rank.LIKELY,
        rf"(?<![^\s\"'])(?:-[uU]|--user)[=\" ]+[^\s:]{{1,64}}:(?!//){_ARGUMENT}",
    ),
    (
        "echo",
        Rank.CERTAIN,
        rf"\becho (?:-n )?{_ARGUMENT}[\"']? *[|>][^\n]{{0,128}}(?:pass|secret|token)",
    ),
)
_TOKEN = re.compile(
    r"(?<![\w-])(eyJ[\w-]{8,}\.[\w.-]{8,}|hv[sbr]\.[\w-]{20,}|(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|(?:AGE-SECRET-KEY-1|tskey-[a-z]{3,8}-|GOCSPX-)[\w-]{8,}"
    r"|(?:gh[opsur]_|github_pat_|gl(?:pat|rt|dt|ptt)-|gl(?:sa|c)_|xox[a-z]-|xapp-|[sr]k_live_"
    r"|[sr]k_test_|sk-|whsec_|npm_|pypi-|hf_|do[opr]_v1_|dckr_pat_|shp(?:at|ss)_|dp\.st\.)"
    r"(?=[\w-]{0,64}[0-9A-Z])[\w-]{16,})"
)
# A short word counts only where a value stands, and so not as a flag, a key or a part of a path.
_POSSIBLY_RANDOM = re.compile(
    r"(?<![\w+/-])[\w+/-]{20,}+=*"
    r"|(?<![^\s\"'=:,(>])[A-Za-z0-9][\w+!#^*~-]{7,}+(?![./(]| ?[:=]\s|=[^=])"
)
_LONG_RUN = re.compile(r"[A-Za-z0-9]{16}")
_PUBLIC = re.compile(
    r"(?i)pub|ssh-|ecdsa-|sha\d|checksum|digest|fingerprint|integrity|cert|id\b|site.?key|\bca\b"
)
_ARMOUR = re.compile(r"-----BEGIN ([A-Za-z0-9 ]{1,48})-----")


def parts(text: str) -> Iterator[Part]:
    lower = text.lower()
    for part_of_it, rank, shape in _PLACES:
        for found in re.finditer(shape, text) if part_of_it in lower else ():
            if part := secret_in(found[1], rank, found.start(1)):
                yield part
    yield from (Part(*found.span(1)) for found in _TOKEN.finditer(text))
    yield from _keys(text)


def _keys(text: str) -> Iterator[Part]:
    """Finds private keys in PEM blocks, and random words outside any PEM block."""
    done = 0
    while begin := _ARMOUR.search(text, done):
        yield from _random_words(text, done, begin.start())
        end = text.find("-----END", begin.end())
        done = len(text) if end < 0 else end
        if "PRIVATE" in begin[1] or "Static key" in begin[1]:
            yield Part(begin.end(), done)
    yield from _random_words(text, done, len(text))


def _random_words(text: str, start: int, end: int) -> Iterator[Part]:
    for found in _POSSIBLY_RANDOM.finditer(text, start, end):
        word = found[0]
        if looks_random(word) and (word[0] not in "-/" or _LONG_RUN.search(word)):
            lead = text[max(found.start() - 48, 0) : found.start()].rpartition("\n")[2]
            if not _PUBLIC.search(lead):
                yield Part(*found.span())
