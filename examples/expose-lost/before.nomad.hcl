job "ledger" {
  datacenters = ["dc1"]

  group "api" {
    count = 2

    network {
      mode = "bridge"

      port "metrics" {
        to = -1
      }
    }

    service {
      name = "ledger"
      port = "9000"

      connect {
        sidecar_service {
          proxy {
            expose {
              path {
                path            = "/metrics"
                protocol        = "http"
                local_path_port = 9000
                listener_port   = "metrics"
              }
            }
          }
        }
      }
    }

    task "api" {
      driver = "docker"

      config {
        image = "example/ledger:5.0"
      }
    }
  }
}
