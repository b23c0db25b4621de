"""Cases for the job, its placement rules and its schedule."""

from tests.validation.building import BARE_JOB, FILE, GROUP, IN_TASK, JOB, TASK

_WEB = f'group "web" {{ {TASK} }}'
_BATCH = JOB.of_type("batch")
_PERIODIC = _BATCH.inner("periodic", "^periodic { @@ }")
_CRON = _PERIODIC.inner("cron", '^cron = "@@"')
_ZONE = _PERIODIC.inner("zone", 'cron = "@daily"; ^time_zone = "@@"')
_CONSTRAINT = JOB.inner("constraint", "^constraint { @@ }")
_ON_META = _CONSTRAINT.inner("constraint on meta", 'attribute = "${meta.a}"; @@')
_ATTRIBUTE = _CONSTRAINT.inner("attribute", '^attribute = "@@"; value = "x"')
_REGEXP = _ON_META.inner("regexp", '^regexp = "@@"')
_VERSION = _ON_META.inner("version", '^version = "@@"')
_SEMVER = _ON_META.inner("semver", '^semver = "@@"')
_AFFINITY = GROUP.inner("affinity", '^affinity { attribute = "${meta.a}"; @@ }')
_SPREAD = GROUP.inner("spread", '^spread { attribute = "${meta.a}"; @@ }')
_PREFERS = '^affinity { attribute = "${meta.a}"; value = "x" }'
_SPREADS = '^spread { attribute = "${meta.a}" }'

CASES = [
    *JOB.accepts("", 'name = "a b"', 'id = "ü_.:"', "priority = 1", "priority = 100"),
    *JOB.refuses("invalid-name", '^id = "a b"', r'^name = "a\u0000"', '^namespace = "a_b"'),
    *JOB.refuses("invalid-name", '^node_pool = "a b"'),
    *JOB.accepts('node_pool = "all"', 'namespace = "default"'),
    *JOB.refuses("missing-field", '^name = ""', '^type = ""'),
    *JOB.refuses("invalid-value", '^type = "servce"', '^type = "_core"', '^type = "Batch"'),
    *JOB.refuses("invalid-value", "^priority = 101", "^priority = -1"),
    *JOB.refuses("invalid-value", "^priority = 0", releases="-1.5.0"),
    *FILE.refuses("missing-field", f'^job "shop" {{ {_WEB} }}', releases="-1.5.0"),
    *FILE.refuses("invalid-value", f'job "shop" {{ ^datacenters = ["a", ""]; {_WEB} }}'),
    *BARE_JOB.refuses("missing-field", "", f'^group "" {{ {TASK} }}'),
    *BARE_JOB.refuses("duplicate-name", f"{_WEB}; ^{_WEB}"),
    *BARE_JOB.refuses("invalid-name", rf'^group "a\u0000" {{ {TASK} }}'),
    *JOB.refuses("invalid-value", f'ui {{ ^description = "{"é" * 501}" }}'),
    *JOB.accepts(f'ui {{ description = "{"é" * 500}" }}', "multiregion {}"),
    *JOB.refuses("needs-enterprise", '^multiregion { region "global" {} }'),
    *JOB.refuses("invalid-value", f'group "b" {{ ^count = 50000; {TASK} }}', releases="1.11.0-"),
    *JOB.accepts(f'group "b" {{ count = 49999; {TASK} }}'),
    # Periodic and parameterized
    *JOB.refuses("not-allowed-here", '^periodic { cron = "@daily" }', "^parameterized {}"),
    *JOB.accepts('periodic { enabled = false; cron = "never"; time_zone = "nowhere" }'),
    *JOB.of_type("sysbatch").accepts('periodic { cron = "@daily" }', "parameterized {}"),
    *_BATCH.refuses("invalid-value", 'parameterized { ^payload = "require" }'),
    *_BATCH.refuses(
        "conflicting-fields", 'parameterized { meta_required = ["a"]; ^meta_optional = ["a"] }'
    ),
    *_BATCH.accepts('parameterized { meta_required = ["a", "a"]; meta_optional = ["A"] }'),
    *_BATCH.accepts('parameterized {}; periodic { cron = "0 0 1 11-2 *" }'),
    *_PERIODIC.refuses("missing-field", ""),
    *_PERIODIC.refuses("conflicting-fields", '^cron = "@daily"; crons = ["@hourly"]'),
    *_PERIODIC.refuses("invalid-value", '^crons = ["@daily", "x"]', '^crons = [""]'),
    *_CRON.accepts(
        *("* * * * *", "*/15 0-23/2 1,15 JAN-mar Mon-FRI", "0 0 L * ?", "0 0 15W,lw * *"),
        *("0 0 * * 5L", "0 0 * * fri#3", "0 0 * * 7", "00 09 01 01 07", "0 0 1 1 * 2090"),
        *("*/5 * * * * * *", "0 0 0 1 1 * * and more", "@hourly", "@daily x", "*,x * * * *"),
        *("1,,2, * * * *", "5/10 * * * *", "* * * * * */1970", "0 0 31 2 *", "0 22-2 * * *"),
        *(
            "50-10 * * * *",
            "5-3 1 5-3 * *",
            "0 0 * * sat-mon",
            "0 0 1 september sunday",
            "* * * * * 1970",
        ),
    ),
    *_CRON.refuses(
        "invalid-value",
        *("* * * *", "@reboot", "@every 1h", "@Daily", "60 * * * *", "* 24 * * *", "* * 0 * *"),
        *("* * * 13 *", "* * * * 8", "*/0 * * * *", "*/60 * * * *", "* */24 * * *", "* * * * */7"),
        *("0 0 12 * * 1", "* * * * * 2100", "x,* * * * *", "*,*/0 * * * *", "* * *,x * *"),
        *(
            "000 * * * *",
            "*/005 * * * *",
            ", * * * *",
            "* * * sept *",
            "* * * * 1#6",
            "?/2 * * * *",
        ),
        *("* * 32W * *", "* * * * L", "0 0 1 11-2 *", "50-10 3 * * *", "50-10 5 * * * * *"),
    ),
    *_ZONE.accepts("", "UTC", "Local", "Europe/Berlin", "America/Argentina/Salta", "Etc/GMT+5"),
    *_ZONE.refuses("invalid-value", "Europe/Berln", "europe/berlin", "PST", "Europe", "../UTC"),
    # Constraints
    *_CONSTRAINT.refuses("missing-field", 'value = "x"', 'attribute = "${meta.a}"'),
    *_CONSTRAINT.refuses("missing-field", 'operator = "distinct_property"'),
    *_CONSTRAINT.accepts("distinct_hosts = true", 'distinct_property = "${meta.a}"'),
    *_ON_META.refuses("invalid-value", '^operator = "regex"; value = "x"'),
    *_ON_META.refuses("missing-field", 'operator = "set_contains_any"', 'operator = "<"'),
    *_ON_META.refuses("conflicting-fields", 'operator = "is_set"; ^value = "x"'),
    *_ON_META.accepts('operator = "is_not_set"', 'operator = "regexp"'),
    *_ON_META.inner("limit", 'operator = "distinct_property"; ^value = "@@"').accepts("2", "007"),
    *_ON_META.inner("limit", 'operator = "distinct_property"; ^value = "@@"').refuses(
        "invalid-value", "0", "+1", "-1", "two", "18446744073709551616"
    ),
    *_ATTRIBUTE.accepts("text", "${node.class}", "${node.unique.id}", "${device.model}"),
    *_ATTRIBUTE.refuses(
        "invalid-value",
        *("${node.name}", "${node.region}", "$meta.a", "${atr.kernel.name}", "${meta.a}-b"),
        releases="1.11.2-",
    ),
    *_REGEXP.accepts(
        *("a|b+", "(?i)(?P<n>x){2,1000}", r"\\p{Greek}\\pL[\\PN]", r"\\Q\\C(\\E", "[[:alpha:]]"),
        *("(?P<n>a)(?P<n>b)", "a{,3}", "(a{30}){30}", r"\\\\C"),
    ),
    *_REGEXP.refuses(
        "invalid-value",
        *("(", "*a", "a**", "(?=a)", r"(a)\\1", "a{1001}", r"\\C", r"\\p{Nope}", "[b-a]", r"\\Z"),
        "(a{100}){100}",
    ),
    *_VERSION.accepts("1", "~> 1.2", ">= v1.2.3-rc.1+x, != 2", " <=1.0beta ", "1.2.3.4", "1.0-"),
    *_VERSION.refuses(
        "invalid-value", "latest", "== 1", "1.x", ">= 1,", ">= 1 < 2", "9223372036854775808"
    ),
    *_SEMVER.accepts("1", ">= 1.2.3-rc.1+x, < v2"),
    *_SEMVER.refuses("invalid-value", "~> 1.2", "1.0beta", "1.0-", "1.0+"),
    *GROUP.refuses("missing-field", '^constraint { attribute = "${meta.a}" }'),
    *IN_TASK.refuses("not-allowed-here", "constraint { ^distinct_hosts = true }"),
    *IN_TASK.refuses("missing-field", '^constraint { attribute = "${meta.a}" }'),
    # Affinities and spreads
    *_AFFINITY.accepts('value = "x"; weight = -100', 'semver = "1"; weight = 100'),
    *_AFFINITY.refuses("invalid-value", 'value = "x"; ^weight = 0', 'value = "x"; ^weight = 101'),
    *_AFFINITY.refuses("invalid-value", '^operator = "is_set"', '^regexp = "("', '^version = "x"'),
    *_AFFINITY.refuses("missing-field", ""),
    *JOB.refuses("missing-field", '^affinity { value = "x" }', "^spread {}"),
    *IN_TASK.refuses("missing-field", '^affinity { value = "x" }'),
    *JOB.accepts('affinity { attribute = "${node.name}"; value = "x" }'),
    *JOB.of_type("system").refuses("not-allowed-here", _PREFERS, _SPREADS),
    *GROUP.of_type("system").refuses("not-allowed-here", _PREFERS, _SPREADS),
    *IN_TASK.of_type("system").refuses("not-allowed-here", _PREFERS),
    *GROUP.of_type("sysbatch").accepts(_PREFERS, _SPREADS),
    *_SPREAD.accepts('target "a" { percent = 60 }; target "b" { percent = 40 }'),
    *_SPREAD.refuses("duplicate-name", 'target "a" {}; ^target "a" {}'),
    *_SPREAD.refuses(
        "invalid-value",
        *("^weight = 0", "^weight = 101", 'target "a" { ^percent = 101 }'),
        'target "a" { percent = 60 }; target "b" { ^percent = 41 }',
    ),
]
