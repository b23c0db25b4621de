"""The flags of the commands that read Nomad and Consul."""

import argparse


def plan(parser: argparse.ArgumentParser) -> None:
    pass


def audit(parser: argparse.ArgumentParser) -> None:
    pass
