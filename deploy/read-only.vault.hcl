# All that meshplan reads of Vault for plans and snapshots. It allows no write, and no look at the
# value of a secret.
#
#   vault policy write meshplan deploy/read-only.vault.hcl

# For each KV v2 mount, which is "secret" here.
path "secret/subkeys/*" {
  capabilities = ["read"]
}

path "secret/metadata/*" {
  capabilities = ["read", "list"]
}

# For each KV v1 mount, which is "kv1" here. Do not add "read", which would show the values.
path "kv1/*" {
  capabilities = ["list"]
}

# These tell the type of every other mount, and that a path has none.
path "sys/mounts" {
  capabilities = ["read"]
}

path "sys/namespaces/*" {
  capabilities = ["list"]
}

# For the auth method with which Nomad's tasks log in, which is "jwt-nomad" here.
path "auth/jwt-nomad/config" {
  capabilities = ["read"]
}

path "auth/jwt-nomad/role/*" {
  capabilities = ["read", "list"]
}

# These tell what a task's token may read.
path "sys/policies/acl/*" {
  capabilities = ["read"]
}

path "identity/entity-alias/id" {
  capabilities = ["list"]
}

path "identity/entity/id/*" {
  capabilities = ["read"]
}

path "identity/group/id/*" {
  capabilities = ["read"]
}
