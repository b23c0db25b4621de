variable "instances" {
  default = 1
}

job "cache" {
  group "cache" {
    count = var.instances

    service {
      name = "cache"
    }

    task "app" {
      driver = "docker"
      config { image = "cache:1" }
    }
  }
}
