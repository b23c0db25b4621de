# The same limit on the caller's side as service-defaults.hcl sets on meshplan's.
#
#   consul config write deploy/service-resolver.hcl

Kind           = "service-resolver"
Name           = "meshplan"
RequestTimeout = "10m"
