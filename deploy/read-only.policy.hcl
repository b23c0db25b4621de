# All that meshplan reads of Nomad for plans, snapshots and audits. It allows no write, and no look
# at a variable's items, a log or a task's files.
#
#   nomad acl policy apply -namespace default -job meshplan -group meshplan -task server \
#     meshplan deploy/read-only.policy.hcl
#
# Before Nomad 1.10 leave out host-volume-read, and before 1.6 node_pool.

namespace "*" {
  capabilities = ["read-job", "list-jobs", "host-volume-read"]

  variables {
    path "*" {
      capabilities = ["list"]
    }
  }
}

node {
  policy = "read"
}

node_pool "*" {
  policy = "read"
}

operator {
  policy = "read"
}

agent {
  policy = "read"
}
