"""Reads a live Nomad and Consul, or their saved replies. It only ever sends GET requests."""
