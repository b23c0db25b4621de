job "docs" {
  datacenters = ["dc1"]

  group "edge" {
    network {
      mode = "bridge"

      port "public" {
        static = 8443
        to     = 8443
      }
    }

    service {
      name = "docs-ingress"
      port = "public"

      connect {
        gateway {
          ingress {
            listener {
              port = 8443

              service {
                name = "docs"
              }
            }
          }
        }
      }
    }
  }

  group "site" {
    count = 3

    update {
      canary       = 1
      max_parallel = 1
    }

    network {
      mode = "bridge"
    }

    service {
      name = "docs"
      port = "8080"

      connect {
        sidecar_service {}
      }
    }

    task "server" {
      driver = "docker"

      config {
        image = "example/docs:2024.1"
      }
    }
  }
}
