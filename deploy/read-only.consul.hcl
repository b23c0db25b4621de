# All that meshplan reads of Consul for plans, snapshots and audits. It allows no write.
#
#   consul acl policy create -name meshplan -rules @deploy/read-only.consul.hcl

service_prefix "" {
  policy = "read"
}

node_prefix "" {
  policy = "read"
}

# For the http-route and tcp-route entries of API gateways.
mesh = "read"

# Only for `meshplan audit --agent`.
agent_prefix "" {
  policy = "read"
}

# Consul has no right that lists keys and does not let them be read. meshplan asks only for names.
# Narrow the prefix if some keys must stay out of this token's reach.
key_prefix "" {
  policy = "read"
}

# With this the token reads its own rules, and so tells a missing key from a hidden one. The secrets
# of other tokens stay hidden.
acl = "read"
