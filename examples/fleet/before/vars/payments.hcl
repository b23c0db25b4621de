release = "4.1"
