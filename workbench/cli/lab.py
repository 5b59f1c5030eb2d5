"""``workbench lab``"""

from __future__ import annotations

import argparse
import os
import shutil
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        nargs="?",
        type=Path,
        default=Path("notebooks"),
        help="the folder to open; a new one starts with the notebooks (default: %(default)s)",
    )
    parser.add_argument("--port", type=int, default=8888, help="default: %(default)s")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(args: argparse.Namespace) -> None:
    if not args.folder.exists():
        package = Path(__file__).parents[1]
        in_wheel = package / "notebooks"
        shutil.copytree(
            in_wheel if in_wheel.exists() else package.parent / "notebooks", args.folder
        )
    command = [sys.executable, "-m", "jupyterlab", str(args.folder), f"--port={args.port}"]
    # JupyterLab refuses root without the flag, and in a container there is often no other user.
    os.execv(sys.executable, [*command, "--allow-root", *["--no-browser"] * args.no_browser])
