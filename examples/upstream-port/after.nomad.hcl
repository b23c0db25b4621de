job "shop" {
  datacenters = ["dc1"]

  group "catalog" {
    network {
      mode = "bridge"
    }

    service {
      name = "catalog"
      port = "7000"

      connect {
        sidecar_service {}
      }
    }

    task "api" {
      driver = "docker"

      config {
        image = "example/catalog:3.2"
      }
    }
  }

  group "storefront" {
    count = 2

    network {
      mode = "bridge"

      port "http" {
        to = 3000
      }
    }

    service {
      name = "storefront"
      port = "3000"

      connect {
        sidecar_service {
          proxy {
            upstreams {
              destination_name = "catalog"
              local_bind_port  = 8888
            }
          }
        }
      }
    }

    task "web" {
      driver = "docker"

      config {
        image = "example/storefront:1.8"
      }

      env {
        CATALOG_URL = "http://${NOMAD_UPSTREAM_ADDR_catalog}"
      }
    }
  }
}
