job "worker" {
  group "worker" {
    task "app" {
      driver = "docker"
      config { image = "worker:${tag}" }
    }
  }
}
