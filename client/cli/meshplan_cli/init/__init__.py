"""What `meshplan init` finds out about a repository, and the meshplan.toml that follows from it."""
