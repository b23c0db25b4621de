job "storefront" {
  group "storefront" {
    count = 3

    network {
      mode = "bridge"
    }

    service {
      name = "storefront"
      port = "3000"

      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "checkout"
              local_bind_port  = 9001
            }

            upstreams {
              destination_name = "reviews"
              local_bind_port  = 9002
            }
          }
        }
      }
    }

    task "app" {
      driver = "docker"

      config {
        image = "example/storefront:1.0"
      }
    }
  }
}
