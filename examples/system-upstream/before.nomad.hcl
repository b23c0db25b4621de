job "log-shipper" {
  datacenters = ["dc1"]
  type        = "system"

  group "shipper" {
    network {
      mode = "bridge"
    }

    service {
      name = "log-shipper"
      port = "2020"

      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "log-store"
              local_bind_port  = 3100
            }
          }
        }
      }
    }

    task "shipper" {
      driver = "docker"

      config {
        image = "example/log-shipper:2.1"
      }
    }
  }
}
