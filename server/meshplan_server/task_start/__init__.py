"""What a client does with a group: its tasks' variables, templates and driver `config`."""
