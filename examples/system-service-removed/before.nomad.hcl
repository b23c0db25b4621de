job "node-agent" {
  datacenters = ["dc1"]
  type        = "system"

  group "agent" {
    network {
      port "metrics" {
        static = 9100
      }

      port "debug" {}
    }

    service {
      name = "node-metrics"
      port = "metrics"

      check {
        type     = "http"
        path     = "/metrics"
        interval = "30s"
        timeout  = "3s"
      }
    }

    service {
      name = "node-debug"
      port = "debug"
    }

    task "agent" {
      driver = "docker"

      config {
        image = "example/node-agent:0.9"
        ports = ["metrics", "debug"]
      }
    }
  }
}
