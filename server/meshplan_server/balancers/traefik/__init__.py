"""Traefik's providers for Consul's catalog and for Nomad's."""
