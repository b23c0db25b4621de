"""Command lines that between them use every released flag, and what is observed of each."""

import json
import re

from tests.released.promises import promised

_JSON = "--format json"
_SECURE = (
    "--server {secure} --server-tls --server-ca keys/ca --server-client-cert keys/client"
    " --server-client-key keys/client.key --server-token-file keys/token --server-timeout 60"
    " --server-may-read ."
)
_TARGET = "--nomad-version 1.9.7 --enterprise"
_LIVE = "--address http://{nomad} --namespace default --region global --read-timeout 60"
_AS_NOMAD = "-address http://{nomad} -namespace default -region global"
_CONSUL = "--consul-address {consul} --confirm-after 0"
_VARIABLES = "--var-file image.vars.hcl --var image=marker-image-from-flag"
_PLAN = "meshplan plan old.nomad.hcl"

_OF_E0EBCB2 = [
    "meshplan --version",
    "meshplan explain",
    "meshplan explain upstream-cut",
    "meshplan explain no-such-code",
    "meshplan serve --check --listen {server}",
    "meshplan serve --check --listen {nobody}",
    # Gates and formats
    f"{_PLAN} port.nomad.hcl {_JSON}",
    f"{_PLAN} port.nomad.hcl --fail-on never --color always --format text",
    f"{_PLAN} port.nomad.hcl --fail-on warning --color never",
    f"{_PLAN} port.nomad.hcl --format sarif",
    f"{_PLAN} port.nomad.hcl --format markdown --max-bytes 2000",
    f"{_PLAN} count.nomad.hcl --fail-on error --color auto",
    f"{_PLAN} count.nomad.hcl --fail-on replace",
    f"{_PLAN} count.nomad.hcl --fail-on change",
    f"{_PLAN} old.nomad.hcl --fail-on change",
    f"{_PLAN} env.nomad.hcl --fail-on replace {_JSON}",
    f"{_PLAN} broken.nomad.hcl --fail-on never {_JSON}",
    f"{_PLAN} missing.nomad.hcl",
    f"{_PLAN} old.nomad.hcl --no-such-flag",
    # What is planned
    f"{_PLAN} - --preserve-counts {_TARGET} {_JSON} <count.nomad.hcl",
    f"{_PLAN} old.nomad.hcl --stopped {_JSON}",
    f"meshplan plan --stop old.nomad.hcl -var-file image.vars.hcl -var image=a {_JSON}",
    f"meshplan plan --new system.nomad.hcl --nodes 7 {_VARIABLES} {_SECURE} {_JSON}",
    f"{_PLAN} old.nomad.hcl --server {{nobody}} --server-timeout 0.3",
    # Secrets
    f"{_PLAN} env.nomad.hcl --show-secrets",
    f"{_PLAN} env.nomad.hcl --mask-all",
    f"{_PLAN} env.nomad.hcl --secret-key ^LICENCE_",
    # meshplan.toml, and many jobs
    f"meshplan plan before after {_JSON}",
    f"cd repository && meshplan plan --against main... --server {{server}} {_JSON}",
    f"{_PLAN} env.nomad.hcl --config after/meshplan.toml",
    f"{_PLAN} env.nomad.hcl --config broken.toml {_JSON}",
    # The other commands on job files
    f"meshplan validate broken.nomad.hcl missing.nomad.hcl {_JSON}",
    "meshplan validate broken.nomad.hcl --format sarif",
    f"meshplan validate old.nomad.hcl {_TARGET} {_VARIABLES} {_SECURE} {_JSON}",
    "meshplan validate after/jobs --config after/meshplan.toml -var image=a"
    " -var-file image.vars.hcl",
    f"meshplan parse system.nomad.hcl {_TARGET} {_VARIABLES} {_SECURE} {_JSON}",
    "meshplan parse old.nomad.hcl -var-file image.vars.hcl --config after/meshplan.toml",
    "meshplan parse old.nomad.hcl -var image=marker-image-from-flag",
    "NOMAD_VAR_image=marker-image-from-environment meshplan parse old.nomad.hcl",
    f"meshplan registrations old.nomad.hcl {_TARGET} {_VARIABLES} {_SECURE} --mask-all {_JSON}",
    f"meshplan registrations system.nomad.hcl --nodes 7 --secret-key ^LICENCE_ {_JSON}",
    "meshplan registrations system.nomad.hcl --show-secrets --config after/meshplan.toml"
    f" -var image=a -var-file image.vars.hcl {_JSON}",
    # A live cluster, and saved replies
    f"meshplan plan port.nomad.hcl --replies replies {_JSON}",
    f"meshplan plan port.nomad.hcl {_LIVE} --save-replies saved {_JSON}",
    f"meshplan plan count.nomad.hcl {_AS_NOMAD}",
    "meshplan plan count.nomad.hcl",
    f"meshplan audit --replies replies --show-secrets {_JSON}",
    f"meshplan audit --replies replies --agent --mask-all --secret-key ^LICENCE_ {_JSON}",
    f"meshplan audit {_LIVE} {_CONSUL} --consul-datacenter dc1 --save-replies saved {_JSON}",
    f"meshplan audit {_AS_NOMAD} {_CONSUL} --consul-namespace default --consul-partition default"
    f" --nomad-version 1.9.7 --config after/meshplan.toml {_SECURE} --format text",
    "meshplan audit",
]

_WHOLE = "--address http://{whole_nomad} --consul-address {whole_consul}"
_SNAPSHOT = "--replies recorded/947506d/snapshot"
_STAGED = "--config staged/meshplan.toml --environment live"

_OF_947506D = [
    f"meshplan explain {_JSON} {_SECURE}",
    "cd before && meshplan init --print",
    "cp -R before fresh && cd fresh && rm meshplan.toml && meshplan init && test -s meshplan.toml",
    f"meshplan plan --terraform terraform.json {_JSON}",
    "cd repository && meshplan plan --against main... --fail-on-broken touched",
    "meshplan plan staged staged --render-with 'cp jobs/cache.nomad.hcl jobs/written.hcl'",
    # The keys that meshplan.toml has gained
    f"cd staged && meshplan plan --new . --environment live {_JSON}",
    f"meshplan validate staged/jobs {_STAGED} --fail-on warning {_JSON}",
    f"meshplan parse staged/jobs/cache.nomad.hcl {_STAGED}",
    f"meshplan registrations staged/jobs/cache.nomad.hcl {_STAGED} {_JSON}",
    # What the release saved
    f"meshplan plan port.nomad.hcl {_SNAPSHOT} {_JSON}",
    f"meshplan plan --live count.nomad.hcl staged/jobs/cache.nomad.hcl {_SNAPSHOT} {_JSON}",
    f"meshplan plan count.nomad.hcl {_SNAPSHOT} --no-fit --consul",
    f"meshplan plan count.nomad.hcl --replies recorded/947506d/plan {_JSON}",
    f"meshplan audit --replies recorded/947506d/audit --fail-on warning {_JSON}",
    "meshplan audit --replies recorded/947506d/audit --no-consul --color never"
    " --format markdown --max-bytes 2000",
    # A live cluster
    f"meshplan snapshot taken {_WHOLE} --region global --read-timeout 60 --consul"
    f" >/dev/null && meshplan plan count.nomad.hcl --replies taken {_JSON}",
    "meshplan snapshot before -address http://{whole_nomad} -region global",
    f"meshplan plan count.nomad.hcl {_WHOLE}",
]

# A release has lines only for what it added, since those of earlier ones are still run.
LINES = {"e0ebcb2": _OF_E0EBCB2, "947506d": _OF_947506D}
# These write the folders that are kept beside the latest release's answers.
SAVING = {
    "snapshot": f"meshplan snapshot snapshot {_WHOLE}",
    "plan": f"meshplan plan count.nomad.hcl {_WHOLE} --save-replies plan",
    "audit": f"meshplan audit {_WHOLE} --confirm-after 0 --save-replies audit",
}
# The inputs' marked values tell what was read and what was masked, whatever the wording.
_MARKS = re.compile(r"marker-[a-z0-9-]+|\x1b")


def observe(line, done):
    seen = {"exit": done.returncode, "shows": sorted(set(_MARKS.findall(done.stdout)))}
    seen["prints"] = bool(done.stdout)
    if re.search("--format (json|sarif)", line):
        seen["reply"] = json.loads(done.stdout)
    return seen


def promise_of(line, done):
    seen = observe(line, done)
    if "reply" in seen:
        seen["reply"] = promised(seen["reply"])
    return {"line": line, **seen}
