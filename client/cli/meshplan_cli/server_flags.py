"""The flags for running a meshplan server, and for calling one."""

import argparse


def serve(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--listen", default="127.0.0.1:50051", metavar="HOST:PORT", help="default: %(default)s"
    )


def client(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--server", metavar="HOST:PORT", help="call a meshplan server instead of planning here"
    )
