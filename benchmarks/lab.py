"""A real JupyterLab on loopback, and the system's Chromium to drive it."""

from __future__ import annotations

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
from playwright.sync_api import Browser, Page, sync_playwright

_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


def chromium_path() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path())


@contextmanager
def notebook(
    browser: Browser, folder: Path, cells: list[str], **page_options: Any
) -> Iterator[Page]:
    """A page with a notebook of these cells open. `run` executes one."""
    for name, values in _SETTINGS.items():
        path = folder / "settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    book.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(book, folder / "views.ipynb")
    places = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTERLAB_WORKSPACES_DIR")
    environment = os.environ | dict.fromkeys(places, str(folder / "state"))
    environment |= {"JUPYTERLAB_SETTINGS_DIR": str(folder / "settings")}
    environment |= {
        "JUPYTER_TOKEN": secrets.token_hex(),
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    with (folder / "lab.log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env=environment, stderr=log)
    try:
        address = _address(folder, server)
        page = browser.new_page(**{"viewport": {"width": 1280, "height": 1400}} | page_options)
        page.set_default_timeout(120_000)
        page.goto(f"{address}doc/tree/views.ipynb?token={environment['JUPYTER_TOKEN']}")
        session = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session"
        page.wait_for_function(f"{session}?.kernel?.status === 'idle'")
        page.evaluate("jupyterapp.shell.collapseLeft()")
        yield page
        page.close()
    finally:
        server.terminate()
        server.wait(60)


def run(page: Page, cell: int) -> Any:
    """Execute a cell, wait for it, and give its output area."""
    page.evaluate(
        """async (cell) => {
            jupyterapp.shell.currentWidget.content.activeCellIndex = cell;
            await jupyterapp.commands.execute("notebook:run-cell");
        }""",
        cell,
    )
    return page.locator(".jp-CodeCell").nth(cell).locator(".jp-OutputArea")


def _address(folder: Path, server: subprocess.Popen[bytes]) -> str:
    for _ in range(600):
        if server.poll() is not None:
            break
        if "is running at" in (folder / "lab.log").read_text():
            return str(json.loads(next(folder.glob("state/jpserver-*.json")).read_text())["url"])
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(folder / 'lab.log').read_text()}")
