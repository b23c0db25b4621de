job "reviews" {
  group "reviews" {
    count = 2

    network {
      mode = "bridge"
    }

    service {
      name = "reviews"
      port = "7000"

      connect {
        sidecar_service {}
      }
    }

    task "app" {
      driver = "docker"

      config {
        image = "example/reviews:1.0"
      }
    }
  }
}
