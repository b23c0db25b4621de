"""The `meshplan` command. Private: its flags, output and exit codes are the interface."""
