job "shop" {
  group "web" {
    count = 2

    network {
      port "http" {
        to = 8080
      }
    }

    service {
      name = "shop"
      port = "http"
      tags = [
        "traefik.enable=true",
        "traefik.http.routers.shop.rule=Host(`shop.example.com`)",
        "traefik.http.routers.shop.middlewares=gzip",
        "traefik.http.middlewares.gzip.compress=true",
      ]

      check {
        type     = "http"
        path     = "/health"
        interval = "10s"
        timeout  = "2s"
      }
    }

    task "app" {
      driver = "docker"

      config {
        image = "example/shop:1.5"
        ports = ["http"]
      }
    }
  }
}
