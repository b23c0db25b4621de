"""What Nomad registers for a job's services, and what an update does to that."""
