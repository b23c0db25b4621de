"""The flags that say how a reply is judged and written out."""

import argparse
from collections.abc import Callable, Sequence


def formats(parser: argparse.ArgumentParser, *more: str) -> None:
    choices = ("text", "json", *more)
    parser.add_argument("--format", choices=choices, default="text", help="json is the RPC's reply")


def add(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verbose", action="store_true", help="also show routine details, notes and assumptions"
    )
    parser.add_argument(
        "--color",
        choices=("auto", "always", "never"),
        default="auto",
        help="default: auto, which is on a terminal; never with NO_COLOR",
    )
    parser.add_argument(
        "--max-bytes",
        type=whole_number(1_000),
        default=0,
        metavar="N",
        help="the longest Markdown (default: 65000, which fits a GitHub comment)",
    )


def gate(parser: argparse.ArgumentParser, fail_on: Sequence[str], purpose: str) -> None:
    parser.add_argument("--fail-on", choices=fail_on, help=purpose)
    parser.add_argument(
        "--strict", action="store_true", help="exit 2, INCOMPLETE, if anything was not checked"
    )


def secrets(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--show-secrets", action="store_true", help="mask nothing")
    choice.add_argument(
        "--mask-all", action="store_true", help="show only names, ports and other settings"
    )
    parser.add_argument(
        "--secret-key",
        action="append",
        default=[],
        metavar="PATTERN",
        help="also mask values whose key matches this regular expression",
    )


def whole_number(least: int) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not (text.isascii() and text.isdigit() and len(text) < 8 and int(text) >= least):
            raise argparse.ArgumentTypeError(f"it must be a whole number from {least} to 9999999")
        return int(text)

    return convert
