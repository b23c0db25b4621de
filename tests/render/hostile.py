"""A fleet whose names and values would be markup if they were not escaped."""

import json

from tests.fleet.jobs import fleet, job, meshed

TRAPS = [
    "</details><img/src=x>",
    "a|b\\|c",
    "`x```",
    "[x](http://example.com)",
    "www.example.com",
    '"]-->x["',
    "@octocat",
    "*a*_b_~c~$d$",
    "#12&amp;:smile:",
    "%%{init}%%;end",
]


def hostile_fleet(**options):
    before, after = {}, {}
    for number, trap in enumerate(TRAPS):
        name = json.dumps(trap)[1:-1].replace("%%{", "%%%{")
        caller = job(f"web{name}", meshed("web", f"api{number}", name))
        caller = caller.replace('"main"', f'"{name}"')
        before |= {f"web{trap}": caller, f"api{trap}": job(name, meshed(f"api{number}"))}
        after[f"web{trap}"] = caller.replace("app:1", f"```\\n</details>\\n{name}")
        tags = f'tags = ["urlprefix-/{name} strip={name}"]\nconnect {{'
        after[f"web{trap}"] = after[f"web{trap}"].replace("connect {", tags)
    return fleet(before, after, **options)
