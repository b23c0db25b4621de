"""The two sides of a repository of jobs: two folders, or a git revision and the work tree."""
