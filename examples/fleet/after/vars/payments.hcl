release = "4.2"
