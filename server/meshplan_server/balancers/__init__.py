"""The load balancers that build routes from the tags of services. They know nothing of jobs."""
