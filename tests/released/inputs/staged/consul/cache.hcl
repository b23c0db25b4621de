Kind     = "service-defaults"
Name     = "cache"
Protocol = "tcp"
