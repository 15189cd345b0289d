"""The `sparsel` command."""

import argparse
import itertools
import json
import os
import sys
from pathlib import Path
from typing import NoReturn

from sparsel import __version__, _info, _profile
from sparsel._check.verdicts import FAMILIES
from sparsel._takeover import settings, starting

_PYTHON_MODES = ("-m", "-c")


def main() -> None:
    parser = argparse.ArgumentParser(prog="sparsel", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"sparsel {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    run = commands.add_parser(
        "run",
        help="run an unchanged Python program on sparsel's kernels",
        usage="sparsel run [options] (script.py | -m module | -c code | -) [args ...]",
        allow_abbrev=False,
    )
    run.add_argument("--profile", action="store_true", help="end with a table of sparse operators")
    run.add_argument(
        "--distributed", action="store_true", help="also serve process groups that ask for gloo"
    )
    info = commands.add_parser("info", help="show what is installed and what is missing")
    info.add_argument("--json", action="store_true", help="print JSON")
    check = commands.add_parser("check", help="test and time the kernels on this machine's device")
    check.add_argument(
        "families", nargs="*", metavar="family", help=f"by default all: {', '.join(FAMILIES)}"
    )
    check.add_argument(
        "--device", help="such as cuda:1 or cpu; by default each kind of accelerator"
    )
    check.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")

    own, program = _split(sys.argv[1:])
    options = parser.parse_args(own)
    if options.command == "info":
        report = _info.collect()
        print(json.dumps(report, indent=2) if options.json else _info.as_text(report))
    elif options.command == "check":
        if unknown := [each for each in options.families if each not in FAMILIES]:
            check.error(f"{unknown[0]!r} is none of {', '.join(FAMILIES)}")
        _check(list(dict.fromkeys(options.families or FAMILIES)), options.device, options.json)
    elif not program:
        run.error("name the program to run")
    elif sys.flags.ignore_environment or sys.flags.no_site:
        run.error("Python's -E, -I and -S keep sparsel from starting; call sparsel.install()")
    else:
        _become(program, options.profile, options.distributed)


def _check(families: list[str], device: str | None, json_path: Path | None) -> NoReturn:
    from sparsel._check import command

    try:
        sys.exit(0 if command.check(families, device, json_path) else 1)
    except (command.CannotCheckError, OSError) as error:
        sys.exit(f"sparsel check: {error}")


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Separate our arguments from the program's, which argparse must not see."""
    if arguments[:1] != ["run"]:
        return arguments, []
    end = 1 + len(list(itertools.takewhile(_is_our_option, arguments[1:])))
    return arguments[:end], arguments[end:]


def _is_our_option(argument: str) -> bool:
    return argument.startswith("-") and argument[:2] not in ("-", *_PYTHON_MODES)


def _become(program: list[str], profile: bool, distributed: bool) -> NoReturn:
    """Replace this process by a plain `python`: nothing stands between it and the caller."""
    starting.enter_new_processes()
    if profile:
        _profile.request()
    if distributed:
        settings.request("distributed")
    os.execv(sys.executable, [sys.executable, *_interpreter_options(), *program])


def _interpreter_options() -> list[str]:
    """The `-u` of `python -u -m sparsel run ...`, which is how torchrun starts us."""
    *options, target = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    if sys.modules["__main__"].__spec__ is not None:
        mode = target if target.startswith("-") else options.pop()  # -m, -um or -msparsel
        if (flags := mode.partition("m")[0]) != "-":
            options.append(flags)
    return options
