"""Right ways to write Traefik's options, from its reference. Some need Traefik 3.

An entry is a list of tags that go together. The first is the one that the others need.
"""

_USER = "ann:$apr1$abcdefgh$0123456789abcdefghijkl"

HTTP_MIDDLEWARES = [
    ["addprefix.prefix=/v1"],
    [f"basicauth.users={_USER}", "basicauth.realm=staff", "basicauth.removeheader=true"],
    [f"basicauth.users={_USER},bob:{{SHA}}abcdefgh=", "basicauth.headerfield=X-User"],
    ["digestauth.users=ann:staff:0123456789abcdef", "digestauth.realm=staff"],
    [
        "buffering.maxrequestbodybytes=2000000",
        "buffering.memresponsebodybytes=1000",
        "buffering.retryexpression=IsNetworkError() && Attempts() < 2",
    ],
    [
        "circuitbreaker.expression=NetworkErrorRatio() > 0.3",
        "circuitbreaker.checkperiod=200ms",
        "circuitbreaker.fallbackduration=10s",
    ],
    ["circuitbreaker.expression=LatencyAtQuantileMS(50.0) > 100"],
    ["compress=true"],
    ["compress.minresponsebodybytes=1200", "compress.excludedcontenttypes=text/event-stream"],
    ["compress.encodings=gzip,br", "compress.defaultencoding=gzip"],
    ["contenttype=true"],
    ["errors.service=pages@file", "errors.status=500-599,404", "errors.query=/{status}.html"],
    [
        "forwardauth.address=http://127.0.0.1:9091/verify?rd=1",
        "forwardauth.trustforwardheader=true",
        "forwardauth.authresponseheaders=Remote-User,Remote-Groups",
        "forwardauth.authresponseheadersregex=^X-",
        "forwardauth.tls.insecureskipverify=true",
    ],
    ["grpcweb.alloworigins=*"],
    [
        "headers.customrequestheaders.X-Forwarded-Proto=https",
        "headers.customresponseheaders.Server=",
        "headers.framedeny=true",
    ],
    [
        "headers.stsseconds=31536000",
        "headers.stsincludesubdomains=true",
        "headers.contenttypenosniff=true",
        "headers.contentsecuritypolicy=default-src 'self'; img-src *",
        "headers.referrerpolicy=same-origin",
        "headers.sslredirect=true",
    ],
    [
        "headers.accesscontrolalloworiginlist=https://a.example.com,https://b.example.com",
        "headers.accesscontrolallowmethods=GET,OPTIONS,PUT",
        "headers.accesscontrolalloworiginlistregex=^https://.*[.]example[.]com$",
        "headers.accesscontrolmaxage=100",
        "headers.addvaryheader=true",
    ],
    ["inflightreq.amount=10", "inflightreq.sourcecriterion.requesthost=true"],
    ["ipallowlist.sourcerange=10.0.0.0/8, 192.168.1.7", "ipallowlist.ipstrategy.depth=2"],
    ["ipallowlist.sourcerange=fd00::/8", "ipallowlist.ipstrategy.excludedips=10.0.0.1"],
    ["ipwhitelist.sourcerange=127.0.0.1/32"],
    ["passtlsclientcert.pem=true", "passtlsclientcert.info.subject.commonname=true"],
    [
        "ratelimit.average=100",
        "ratelimit.burst=50",
        "ratelimit.period=1m",
        "ratelimit.sourcecriterion.requestheadername=X-Key",
    ],
    [
        "redirectregex.regex=^https?://www\\.(.+)",
        "redirectregex.replacement=https://${1}",
        "redirectregex.permanent=true",
    ],
    ["redirectscheme.scheme=https", "redirectscheme.permanent=true", "redirectscheme.port=443"],
    ["replacepath.path=/index.html"],
    ["replacepathregex.regex=^/old/(.*)", "replacepathregex.replacement=/new/$1"],
    ["retry.attempts=4", "retry.initialinterval=100ms"],
    ["stripprefix.prefixes=/api,/v2", "stripprefix.forceslash=false"],
    ["stripprefixregex.regex=/v[0-9]+/"],
]
TCP_MIDDLEWARES = [
    ["ipallowlist.sourcerange=10.0.0.0/8"],
    ["ipwhitelist.sourcerange=10.0.0.0/8,172.16.0.0/12"],
    ["inflightconn.amount=10"],
]
MIDDLEWARES = {"http": HTTP_MIDDLEWARES, "tcp": TCP_MIDDLEWARES}

# Each is below `loadbalancer`.
SERVICES = {
    "http": [
        ["server.port=8080"],
        ["server.port=${NOMAD_PORT_http}", "server.scheme=https"],
        ["server.scheme=h2c"],
        ["server.weight=3"],
        ["passhostheader=false"],
        ["sticky=true"],
        ["sticky.cookie=true", "sticky.cookie.name=affinity", "sticky.cookie.secure=true"],
        ["sticky.cookie.httponly=true", "sticky.cookie.samesite=lax", "sticky.cookie.maxage=60"],
        ["healthcheck.path=/health", "healthcheck.interval=30s", "healthcheck.timeout=3s"],
        ["healthcheck.path=/up", "healthcheck.port=8080", "healthcheck.headers.X-Probe=1"],
        ["responseforwarding.flushinterval=10ms"],
        ["serverstransport=trusting@file", "server.scheme=https"],
        ["strategy=p2c"],
    ],
    "tcp": [
        ["server.port=8080"],
        ["proxyprotocol.version=2"],
        ["terminationdelay=100"],
        ["server.tls=true"],
    ],
    "udp": [["server.port=8080"]],
}

_TLS = [
    ["tls=true"],
    ["tls.certresolver=letsencrypt", "tls=true"],
    ["tls.options=modern@file"],
    ["tls.options=default"],
    ["tls.domains[0].main=example.com", "tls.domains[0].sans=*.example.com", "tls.certresolver=le"],
]
TLS = {"http": _TLS, "tcp": [*_TLS, ["tls.passthrough=true"]]}
ROUTER_EXTRAS = {
    "http": [
        ["priority=100"],
        ["priority=-1"],
        ["observability.accesslogs=false"],
        ["rulesyntax=v3"],
    ],
    "tcp": [["priority=10"]],
}
ENTRY_POINTS = {"http": ["web", "websecure", "web,websecure"], "tcp": ["db"], "udp": ["dns"]}

# HOST stands for the router's host, and NAME for its name.
RULES = {
    "http": [
        *["Host(`HOST`)"] * 6,
        "Host(`HOST`) && PathPrefix(`/api`)",
        "Host(`HOST`) || Host(`www.HOST`)",
        "(Host(`HOST`) || Host(`www.HOST`)) && !PathPrefix(`/admin`)",
        "Host(`HOST`) && (Path(`/login`) || Method(`POST`))",
        "Host(`HOST`) && ClientIP(`10.0.0.0/8`)",
        'Host("HOST")',
        "PathPrefix(`/NAME`)",
    ],
    "tcp": [
        "HostSNI(`HOST`)",
        "HostSNI(`HOST`) && ALPN(`h2`)",
        "HostSNI(`HOST`) || HostSNI(`b.HOST`)",
    ],
}
RULES_WITHOUT_TLS = ["HostSNI(`*`)", "HostSNI(`*`) && ClientIP(`10.0.0.0/8`)"]
RULES_OF_TRAEFIK_2 = [
    "Host(`HOST`, `www.HOST`)",
    "Host(`HOST`) && Headers(`X-Team`, `blue`)",
    "HostHeader(`HOST`)",
    "Host(`HOST`) && PathPrefix(`/a`, `/b`)",
    "Host(`HOST`) && Method(`GET`, `HEAD`)",
    "Host(`HOST`) && Path(`/item/{id:[0-9]+}`)",
    "Host(`HOST`) && Query(`debug=1`)",
    "HostRegexp(`{sub:[a-z]+}.HOST`)",
]
RULES_OF_TRAEFIK_3 = [
    "Host(`HOST`) && Header(`X-Team`, `blue`)",
    "Host(`HOST`) && HeaderRegexp(`Accept`, `^text/(html|plain)`)",
    "Host(`HOST`) && PathRegexp(`^/item/[0-9]+$`)",
    "Host(`HOST`) && Query(`debug`, `1`)",
    "Host(`HOST`) && QueryRegexp(`page`, `^[0-9]+$`)",
    "HostRegexp(`^.+\\.HOST$`)",
]
# Matches the options above that Traefik 2.11.2 lacks.
NEEDS_TRAEFIK_3 = (
    r"encoding|grpcweb|contenttype=|weight|maxage=60|strategy=|server\.tls|observability|rulesyntax"
)
