variable "release" {
  type = string
}

job "payments" {
  group "payments" {
    count = 2

    network {
      mode = "bridge"
    }

    service {
      name = "payments"
      port = "8443"

      connect {
        sidecar_service {}
      }
    }

    task "app" {
      driver = "docker"

      config {
        image = "example/payments:${var.release}"
      }
    }
  }
}
