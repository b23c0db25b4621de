"""Edits to a set of tags. None of them knows what it does to the routes: Traefik says that.

An edit raises IndexError if the set has nothing that it applies to.
"""

import copy
import random
import re
import string
from typing import NamedTuple

from tests.tag_sets import options
from tests.tag_sets.services import OWN, Service
from tests.tag_sets.working import ENABLE, tags_of, working_set

_PART = r"traefik\.(http|tcp|udp)\.(\w+)\.([^.=]+)\."
_ROUTER = r"traefik\.(http|tcp|udp)\.routers\.([^.=]+)\."
_REFERENCE = r".*\.(middlewares|service|serverstransport|options)="
_RULE = r".*\.rule="

_ODD_VALUES = [
    *["", " ", "yes", "no", "on", "1", "0", "-1", "1.5", "1e3", "0x10", "1_000", "010", "T"],
    *["99999999999999999999", "high", "http", "10s", "1d", "5 s", "1h30m", "10MB", "50%", "null"],
    *["'true'", '"true"', "[a, b]", "a b", "*", "(", "[a-", "(?=a)", "10.0.0.0/33", "10.0.0"],
]
# Options that people expect, or know from Traefik 1 or from another provider.
_OTHER_OPTIONS = [
    "traefik.port=8080",
    "traefik.frontend.rule=Host:old.example.com",
    "traefik.entrypoints=web",
    "traefik.docker.network=proxy",
    "traefik.tags=public",
    "traefik.enabled=true",
    "traefik.http=true",
    "traefik.https.routers.NAME.tls=true",
    "traefik.consulcatalog.connect=yes",
    "traefik.consulcatalog.connect=true",
    "traefik.consulcatalog.canary=true",
    "traefik.consulcatalog.enable=true",
    "traefik.nomad.canary=true",
    "traefik.ROUTER.entrypoint=web",
    "traefik.ROUTER.middleware=sso@file",
    "traefik.ROUTER.port=8080",
    "traefik.ROUTER.certresolver=le",
    "traefik.ROUTER.tls.enabled=true",
    "traefik.ROUTER.tls.passthrough=true",
    "traefik.ROUTER.tls.domains=example.com",
    "traefik.ROUTER.tls.domains.main=example.com",
    "traefik.ROUTER.tls.domains[1].main=example.com",
    "traefik.ROUTER.tls=false",
    "traefik.ROUTER.rulesyntax=v2",
    "traefik.ROUTER.rule=Host(`NAME.example.org`)",
    "traefik.http.services.NAME.loadbalancer.port=8080",
    "traefik.http.services.NAME.loadbalancer.servers.port=8080",
    "traefik.http.services.NAME.loadbalancer.server.url=http://127.0.0.1:8080",
    "traefik.http.services.NAME.loadbalancer.stickiness=true",
    "traefik.http.services.NAME.loadbalancer.serverstransport=NAME",
    "traefik.http.services.NAME.weighted.services[0].name=pages@file",
    "traefik.http.serverstransports.NAME.insecureskipverify=true",
    "traefik.http.middlewares.NAME.redirectscheme=https",
    "traefik.tls.options.NAME.minversion=VersionTLS12",
]
_RULE_SLIPS = [
    ("`", "'"),
    ("`", ""),
    ("`", "\\`"),
    (r"\(`([^`]*)`\)", r":\1"),
    (r"\)$", ""),
    (r"^(.*)$", r"(\1"),
    (r"^(.*)$", r'"\1"'),
    (r"^(.*)$", r"\1;"),
    (r"^(.*)$", r"\1 &&"),
    (r"^(.*)$", r"\1 & Path(`/a`)"),
    (r"^(.*)$", r"\1, Path(`/a`)"),
    (r"^(.*)$", r"\1 and Path(`/a`)"),
    (r"^(.*)$", r"\1 Path(`/a`)"),
    (r"^(.*)$", r"\1 && Path(`a`)"),
    (r"^(.*)$", r"\1 && PathPrefix(``)"),
    (r"^(.*)$", r"\1 && PathPrefix()"),
    (r"^(.*)$", r"\1 && pathPrefix(`/a`)"),
    (r"^(.*)$", r"\1 && PathPrefixStrip(`/a`)"),
    (r"^(.*)$", r"\1 && PathRegexp(`^/(a`)"),
    (r"^(.*)$", r"\1 && PathRegexp(`^/(?!admin)`)"),
    (r"^(.*)$", r"\1 && ClientIP(`10.0.0/8`)"),
    (r"^(.*)$", r"\1 && Header(`X-Team`)"),
    (r"^(.*)$", r"\1 && Headers(`X-Team`)"),
    (r"^(.*)$", r"\1 && Method(GET)"),
    (r"^(.*)$", r"\1 && Header(`a`, `b`) && Method(`GET`, `PUT`)"),
    (r"^(.*)$", r"!\1"),
    (r"`\)", "`,)"),
    (r"Host\(", "HostSNI("),
    (r"HostSNI\(", "Host("),
    (r"HostSNI\(`\*", "HostSNI(`db.example.com"),
    (r"example\.com", "exämple.com"),
    (r"\(`(\w)", r"(`*.\1"),
    (r"example\.com", "${NOMAD_ALLOC_INDEX}.example.com"),
]
_RULE_SPELLINGS = [
    ("`", '"'),
    (r"\(`", "( `"),
    (r" (&&|\|\|) ", r"\1"),
    (r"^(.*)$", r"(\1)"),
    (r"\b[A-Z]\w+\(", lambda found: found[0].lower()),
    (r"\b[A-Z]\w+\(", lambda found: found[0].upper()),
]
_VALUE_SPELLINGS = [
    ("=true$", "=True"),
    ("=true$", "=TRUE"),
    ("=false$", "=False"),
    ("=1m$", "=60s"),
    (r"=(\d+)s$", r"=\1"),
    (r"=(\d+)s$", r"=\g<1>000ms"),
]
_CAMEL_CASE = [
    "entryPoints",
    "loadBalancer",
    "certResolver",
    "passHostHeader",
    "stripPrefix",
    "redirectScheme",
    "basicAuth",
    "ipAllowList",
    "sourceRange",
    "rateLimit",
    "healthCheck",
    "forwardAuth",
    "customRequestHeaders",
    "Routers",
    "HTTP",
]


class Editor:
    """Edits the services that meshplan is shown."""

    def __init__(self, services, random):
        self.services, self.random = services, random
        self.choice = random.choice

    def shown(self):
        return [one for one in self.services if not one.is_hidden]

    def pick(self, pattern="traefik"):
        """A list of tags, and the position of one that matches."""
        lists = [tags for one in self.shown() for tags in (one.tags, one.sidecar or [])]
        return self.choice(
            [(tags, at) for tags in lists for at, tag in enumerate(tags) if re.match(pattern, tag)]
        )

    def change(self, pattern, rewrite):
        """Rewrites one tag. `rewrite` takes and gives its key and its value."""
        tags, at = self.pick(pattern)
        key, _, value = tags[at].partition("=")
        tags[at] = "=".join(rewrite(key, value))

    def change_key(self, rewrite, pattern=_PART):
        """`rewrite` edits the list of the key's words."""

        def of_key(key, value):
            rewrite(words := key.split("."))
            return ".".join(words), value

        self.change(pattern, of_key)

    def change_value(self, rewrite, pattern=_PART):
        self.change(pattern, lambda key, value: (key, rewrite(value)))

    def change_everywhere(self, tag, new):
        for one in self.shown():
            for tags in (one.tags, one.sidecar or []):
                tags[:] = [new if old == tag else old for old in tags]

    def part(self, pattern=_PART):
        """A list of tags, and the match of one of them."""
        tags, at = self.pick(pattern)
        return tags, re.match(pattern, tags[at])

    def mistyped(self, text, also=string.ascii_lowercase):
        """One letter is lost, doubled, replaced, or swapped with the next."""
        variables = [found.span() for found in re.finditer(r"\$\{.*?\}", text)]
        places = [
            at
            for at, letter in enumerate(text)
            if letter != OWN and not any(start <= at < end for start, end in variables)
        ]
        at = self.choice(places)
        here, following = text[at], text[at + 1 : at + 2] * (at + 1 in places)
        slip = self.choice(["", here * 2, self.choice(also), None])
        pair = following + here if slip is None else slip + following
        return text[:at] + pair + text[at + 1 + len(following) :]


# These keep what the tags mean.


def tags_shuffled(edit):
    edit.random.shuffle(edit.pick()[0])


def option_in_another_case(edit):
    word = edit.choice(_CAMEL_CASE)
    edit.change(
        rf"[^=]*\.{word.lower()}\b",
        lambda key, value: (key.replace(f".{word.lower()}", f".{word}", 1), value),
    )


def value_respelt(edit):
    old, new = edit.choice(_VALUE_SPELLINGS)
    tags, at = edit.pick(f"{_PART}[^=]*{old}")
    tags[at] = re.sub(old, new, tags[at])


def rule_respelt(edit):
    tags, at = edit.pick(_RULE + r"[^\\]*$")
    key, _, rule = tags[at].partition("=")
    edit.change_everywhere(tags[at], f"{key}={re.sub(*edit.choice(_RULE_SPELLINGS), rule)}")


def list_spaced(edit):
    edit.change_value(lambda value: value.replace(",", " , "), r"(?!.*\.rule=).*,")


def tag_repeated(edit):
    tags, at = edit.pick()
    tags.append(tags[at])


def tag_for_another_program(edit):
    other = ["v2", "metrics=true", "prometheus.io/path=/metrics", "caddy.http.port=80", "traefik"]
    edit.pick()[0].append(edit.choice(other))


def count_changed(edit):
    edit.choice(edit.shown()).count += 1


# These may change it.


def option_mistyped(edit):
    def slip(words):
        at = edit.choice([at for at in range(1, len(words)) if at != 3])
        words[at] = edit.mistyped(words[at])

    edit.change_key(slip, "traefik")


def plural_confused(edit):
    def slip(words):
        at = edit.choice([2, *range(4, len(words))])
        words[at] = words[at][:-1] if words[at].endswith("s") else words[at] + "s"

    edit.change_key(slip)


def name_mistyped_in_one_tag(edit):
    def slip(words):
        words[3] = edit.choice([edit.mistyped(words[3]), words[3][0].swapcase() + words[3][1:]])

    edit.change_key(slip)


def odd_letter_in_a_name(edit):
    """The name changes in every tag of one service, and so in its references."""
    tags, found = edit.part()
    name, letter = found[3], edit.choice("...._ /:@")
    whole = rf"(?<=[.=,]){re.escape(name)}(?!\.example)(?=[.,]|$)"
    tags[:] = [re.sub(whole, f"{name}{letter}v2", tag) for tag in tags]


def word_left_out(edit):
    edit.change_key(lambda words: words.pop(edit.random.randrange(1, len(words))))


def word_added(edit):
    extra = edit.choice(["options", "config", "server", "tls", "headers", "loadbalancer", ""])
    edit.change_key(lambda words: words.insert(edit.random.randrange(3, len(words) + 1), extra))


def words_swapped(edit):
    def slip(words):
        at = edit.random.randrange(1, len(words) - 1)
        words[at], words[at + 1] = words[at + 1], words[at]

    edit.change_key(slip)


def protocol_or_kind_confused(edit):
    def slip(words):
        at, others = edit.choice([(1, "http tcp udp https"), (2, "routers services middlewares")])
        words[at] = edit.choice(others.split())

    edit.change_key(slip)


def tag_malformed(edit):
    slips = [
        ("^t", "T"),
        ("^", " "),
        ("=", ": "),
        ("=", " = "),
        ("=", "= "),
        ("$", " "),
        ("=", "=="),
    ]
    tags, at = edit.pick()
    tags[at] = re.sub(*edit.choice(slips), tags[at], count=1)


def two_tags_joined(edit):
    tags, at = edit.pick()
    tags[at] += edit.choice([",", " "]) + tags.pop(at + 1)


def odd_value(edit):
    edit.change_value(lambda _: edit.choice(_ODD_VALUES), r"(?!.*\.(rule|entrypoints)=)traefik")


def value_mistyped(edit):
    edit.change_value(edit.mistyped, r"(?!.*\.rule=)traefik")


def list_malformed(edit):
    slips = [("$", ","), ("^", ","), (",", " "), (",", ";"), (",", ",,"), ("^(.*)$", r"[\1]")]
    lists = r".*\.(middlewares|entrypoints|sourcerange|users|prefixes|status|encodings)="
    edit.change_value(lambda value: re.sub(*edit.choice(slips), value), lists)


def rule_miswritten(edit):
    edit.change_value(lambda rule: re.sub(*edit.choice(_RULE_SLIPS), rule), _RULE)


def rule_mistyped(edit):
    edit.change_value(lambda rule: edit.mistyped(rule, also="`()&|!, "), _RULE)


def reference_mistyped(edit):
    edit.change_value(edit.mistyped, _REFERENCE)


def provider_of_a_reference_changed(edit):
    suffix = edit.choice(["", "@file", "@consulcatalog", "@nomad", "@consul"])
    edit.change_value(lambda value: re.sub(r"(@\w+)?$", suffix, value, count=1), _REFERENCE)


def tag_left_out(edit):
    """A router keeps at least one tag, since to remove all of them is to want it gone."""
    tags, found = edit.part()
    tags.remove(found.string)
    if found[2] == "routers" and not any(tag.startswith(found[0]) for tag in tags):
        raise IndexError


def key_given_twice(edit):
    tags, at = edit.pick(_PART)
    key, _, value = tags[at].partition("=")
    other = value.replace(".com", ".org") if ".com" in value else edit.choice(_ODD_VALUES)
    tags.insert(edit.choice([0, len(tags)]), f"{key}={other}")


def other_option_added(edit):
    tags, found = edit.part(_ROUTER)
    tag = edit.choice(_OTHER_OPTIONS).replace("traefik.ROUTER.", found[0])
    tags.append(tag.replace("NAME", found[2]))


def option_of_another_middleware_added(edit):
    tags, found = edit.part(r"traefik\.(http|tcp)\.middlewares\.[^.=]+\.")
    tags.append(found[0] + edit.choice(edit.choice(options.MIDDLEWARES[found[1]])))


def pool_added(edit):
    tags, found = edit.part(_ROUTER)
    setting = edit.choice(edit.choice(options.SERVICES[found[1]]))
    tags += tags_of(found[1], "services", f"extra{OWN}", [f"loadbalancer.{setting}"])


def job_copied(edit):
    """The copy may keep the service's name, and has another host or the same."""
    twin = copy.deepcopy(edit.choice(edit.shown()))
    twin.job = f"copy{OWN}"
    twin.name = edit.choice([twin.name, twin.job])
    twin.provider = edit.choice([twin.provider] * 3 + ["consul"])
    twin.tags = [tag.replace(".com", edit.choice([".com", ".org"])) for tag in twin.tags]
    edit.services.append(twin)


def part_defined_by_another_job(edit):
    """It takes all the tags of a router, a middleware or a service, or only some of them."""
    owner = edit.choice(edit.shown())
    prefix = edit.choice([found[0] for tag in owner.tags if (found := re.match(_PART, tag))])
    taken = [tag for tag in owner.tags if tag.startswith(prefix) and edit.random.random() < 0.7]
    edit.services.append(Service(f"other{OWN}", f"other{OWN}", [ENABLE, *taken], owner.provider))


def middleware_of_a_job_out_of_sight_taken(edit):
    """The router's own middlewares are removed, or are left behind."""
    service = edit.choice(edit.shown())
    tag = edit.choice([tag for tag in service.tags if re.match(r".*\.http\..*\.middlewares=", tag)])
    edit.change_everywhere(tag, f"{tag.partition('=')[0]}=shared{OWN}")
    if edit.choice([True, False]):
        service.tags = [tag for tag in service.tags if ".http.middlewares." not in tag]
    tags = [ENABLE, *tags_of("http", "middlewares", f"shared{OWN}", ["compress=true"])]
    tags += tags_of("http", "routers", f"edge{OWN}", [f"rule=Host(`edge{OWN}.example.com`)"])
    owner = Service(f"edge{OWN}", f"edge{OWN}", tags, service.provider, is_hidden=True)
    edit.services.append(owner)


def sidecar_added_or_retagged(edit):
    service = edit.choice([one for one in edit.shown() if one.provider == "consul"])
    service.sidecar = edit.choice([[], [], ["proxy"], [ENABLE], list(service.tags)])


def sidecar_removed(edit):
    edit.choice([one for one in edit.shown() if one.sidecar is not None]).sidecar = None


def provider_changed(edit):
    service = edit.choice([one for one in edit.shown() if one.sidecar is None])
    service.provider = "consul" if service.provider == "nomad" else "nomad"


RESPELLINGS = {
    tags_shuffled: 2,
    option_in_another_case: 3,
    value_respelt: 3,
    rule_respelt: 3,
    list_spaced: 2,
    tag_repeated: 1,
    tag_for_another_program: 1,
    count_changed: 1,
}
SLIPS = {
    option_mistyped: 6,
    plural_confused: 2,
    name_mistyped_in_one_tag: 4,
    odd_letter_in_a_name: 3,
    word_left_out: 3,
    word_added: 2,
    words_swapped: 1,
    protocol_or_kind_confused: 3,
    tag_malformed: 4,
    two_tags_joined: 1,
    odd_value: 10,
    value_mistyped: 5,
    list_malformed: 3,
    rule_miswritten: 8,
    rule_mistyped: 3,
    reference_mistyped: 3,
    provider_of_a_reference_changed: 3,
    tag_left_out: 5,
    key_given_twice: 3,
    other_option_added: 8,
    option_of_another_middleware_added: 3,
    pool_added: 2,
    job_copied: 3,
    part_defined_by_another_job: 3,
    middleware_of_a_job_out_of_sight_taken: 2,
    sidecar_added_or_retagged: 3,
    sidecar_removed: 2,
    provider_changed: 1,
}
_EDITS = RESPELLINGS | SLIPS


class Case(NamedTuple):
    number: int
    before: list[Service]
    after: list[Service]
    edits: tuple[str, ...]

    @property
    def is_respelt(self):
        return set(self.edits) <= {one.__name__ for one in RESPELLINGS}


def generate(seed, number):
    """A set that works, and the same after one edit or, for one in five, after two."""
    chance = random.Random(f"{seed}/{number}")
    before = after = working_set(chance)
    edits, wanted = [], chance.choice([1, 1, 1, 1, 2])
    while len(edits) < wanted:
        [edit] = chance.choices(list(_EDITS), list(_EDITS.values()))
        edited = copy.deepcopy(after)
        try:
            edit(Editor(edited, chance))
        except IndexError:
            continue
        if edited not in (before, after):
            after = edited
            edits.append(edit.__name__)
    return Case(number, before, after, tuple(edits))
