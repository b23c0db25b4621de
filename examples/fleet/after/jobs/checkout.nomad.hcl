job "checkout" {
  group "checkout" {
    count = 2

    network {
      mode = "bridge"
    }

    service {
      name = "checkout"
      port = "8080"

      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "payments"
              local_bind_port  = 9001
            }

            upstreams {
              destination_name = "fraud"
              local_bind_port  = 9002
            }
          }
        }
      }
    }

    task "app" {
      driver = "docker"

      config {
        image = "example/checkout:1.0"
      }

      template {
        data        = file("templates/checkout.yml.tpl")
        destination = "local/checkout.yml"
      }
    }
  }
}
