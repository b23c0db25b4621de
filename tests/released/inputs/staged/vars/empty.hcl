# No variable is common to the jobs of this environment.
