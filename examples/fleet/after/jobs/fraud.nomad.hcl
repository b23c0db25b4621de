job "fraud" {
  group "fraud" {
    count = 2

    network {
      mode = "bridge"
    }

    service {
      name = "fraud"
      port = "6000"

      connect {
        sidecar_service {}
      }
    }

    task "app" {
      driver = "docker"

      config {
        image = "example/fraud:1.0"
      }
    }
  }
}
