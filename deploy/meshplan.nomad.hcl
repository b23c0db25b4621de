# meshplan as replicas in the Consul service mesh, which read the cluster that they run in.
# docs/deployment.md has the policy and the callers' tokens that the job needs first.
#
#   nomad job run -var image=REGISTRY/meshplan:0.1.0 deploy/meshplan.nomad.hcl

variable "image" {
  description = "The image built from this repository's Dockerfile"
  type        = string
}

variable "replicas" {
  type    = number
  default = 2
}

variable "memory" {
  description = "Each replica's memory in MiB. It holds the cluster's nodes and allocations."
  type        = number
  default     = 1536
}

variable "consul_address" {
  description = "Consul's HTTP API, as the container reaches it. If it is empty, Consul is not read."
  type        = string
  default     = ""
}

job "meshplan" {
  update {
    max_parallel     = 1
    min_healthy_time = "10s"
    healthy_deadline = "3m"
    auto_revert      = true
  }

  group "meshplan" {
    count = var.replicas

    # Lets the callers' proxies learn that a replica is leaving before it is told to stop.
    shutdown_delay = "5s"

    spread {
      attribute = "${node.unique.id}"
    }

    restart {
      attempts = 5
      interval = "10m"
      delay    = "2s"
      mode     = "fail"
    }

    network {
      mode = "bridge"

      port "health" {
        to = -1
      }

      port "metrics" {
        to = -1
      }
    }

    service {
      name = "meshplan"
      port = "50051"

      meta {
        metrics_port = "${NOMAD_HOST_PORT_metrics}"
      }

      # Takes a replica out of the mesh while it cannot read the cluster.
      check {
        name         = "meshplan-health"
        type         = "grpc"
        grpc_service = "meshplan.v1.PlanService"
        port         = "health"
        interval     = "5s"
        timeout      = "3s"
      }

      # Passes during an outage of Nomad, which a restart would not mend.
      check {
        name         = "meshplan-liveness"
        type         = "grpc"
        grpc_service = "liveness"
        port         = "health"
        interval     = "5s"
        timeout      = "3s"

        check_restart {
          limit = 6
          grace = "30s"
        }
      }

      connect {
        sidecar_service {
          proxy {
            expose {
              path {
                path            = "/grpc.health.v1.Health/Check"
                protocol        = "http2"
                local_path_port = 50051
                listener_port   = "health"
              }

              path {
                path            = "/metrics"
                protocol        = "http"
                local_path_port = 9102
                listener_port   = "metrics"
              }
            }
          }
        }
      }
    }

    # The same methods in HTTP and JSON. A sidecar passes calls on to one port only.
    service {
      name = "meshplan-http"
      port = "8080"

      check {
        name         = "meshplan-http-health"
        type         = "grpc"
        grpc_service = "meshplan.v1.PlanService"
        port         = "health"
        interval     = "5s"
        timeout      = "3s"
      }

      connect {
        sidecar_service {}
      }
    }

    task "server" {
      driver = "docker"

      # Longer than MESHPLAN_GRACE, so that calls in flight can finish.
      kill_timeout = "15s"

      config {
        image           = var.image
        readonly_rootfs = true
        cap_drop        = ["all"]
        security_opt    = ["no-new-privileges"]
      }

      # Nomad renews the file, and the server reads it anew for each request.
      identity {
        name = "reader"
        aud  = ["nomadproject.io"]
        ttl  = "1h"
        file = true
      }

      # Callers borrow that identity, so each needs a token, whatever the mesh lets through.
      template {
        data                 = "{{ with nomadVar \"nomad/jobs/meshplan\" }}{{ .tokens }}{{ end }}"
        error_on_missing_key = true
        destination          = "secrets/tokens"
        change_mode          = "signal"
        change_signal        = "SIGHUP"
      }

      template {
        data        = "{{ with nomadVar \"nomad/jobs/meshplan\" }}{{ .consul_token }}{{ end }}"
        destination = "secrets/consul-token"
        change_mode = "noop"
      }

      template {
        data        = "{{ with nomadVar \"nomad/jobs/meshplan\" }}{{ .consul_ca }}{{ end }}"
        destination = "secrets/consul-ca.pem"
        change_mode = "noop"
      }

      env {
        MESHPLAN_LIVE             = "true"
        MESHPLAN_TOKEN_FILE       = "${NOMAD_SECRETS_DIR}/tokens"
        MESHPLAN_NOMAD_TOKEN_FILE = "${NOMAD_SECRETS_DIR}/nomad_reader.jwt"

        # The node's own Nomad agent, which needs neither a route nor a certificate.
        NOMAD_ADDR = "unix://${NOMAD_SECRETS_DIR}/api.sock"

        CONSUL_HTTP_ADDR       = var.consul_address
        CONSUL_HTTP_TOKEN_FILE = "${NOMAD_SECRETS_DIR}/consul-token"
        CONSUL_CACERT          = "${NOMAD_SECRETS_DIR}/consul-ca.pem"
        # The certificates that Consul makes for its agents all have this name.
        CONSUL_TLS_SERVER_NAME = "localhost"

        # On loopback only the sidecars reach the server.
        MESHPLAN_LISTEN         = "127.0.0.1:50051"
        MESHPLAN_HTTP_LISTEN    = "127.0.0.1:8080"
        MESHPLAN_METRICS_LISTEN = "127.0.0.1:9102"
        MESHPLAN_GRACE          = "10"

        # As long as the proxies wait, by service-defaults.hcl and service-resolver.hcl.
        MESHPLAN_CALL_TIMEOUT = "600"
      }

      resources {
        cpu    = 1000
        memory = var.memory
      }
    }
  }
}
