"""A real JupyterLab in a real Chromium, for tests, benchmarks and screenshots.

    with open_lab(folder) as lab:
        lab.new_notebook()
        output = lab.run("import toolkit as tk; tk.privacy_masks(tk.samples.tokenizer(), 'Hi')")
        output.screenshot(path="view.png")

    python -m tests.browser.lab notebooks/01_tour.ipynb tour.png [--dark]

The server is private: its own settings, a random token and a free local port. Every request to
another address is blocked and recorded in `Lab.problems`, with console errors and page errors.
"""

import ast
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

ROOT = Path(__file__).parents[2]
PATIENCE = 120  # seconds; only a failure waits this long
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "docmanager-extension/plugin": {"autosave": False},
    "notebook-extension/tracker": {"windowingMode": "none", "scrollPastEnd": False},
}


def find_chromium() -> str | None:
    return shutil.which("chromium") or shutil.which("chromium-browser")


class Lab:
    """One browser tab that shows JupyterLab. `folder` is the server's root."""

    def __init__(self, browser: Browser, address: str, token: str, folder: Path, scale: float):
        self.folder = folder
        self.problems: list[str] = []
        self.address = address
        self.token = token
        self._browser = browser
        self._scale = scale
        self.page = self.new_page()
        self.page.goto(f"{address}lab?token={token}")
        self._await_start()

    def _await_start(self) -> None:
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => jupyterapp.shell.collapseLeft())")

    def reload(self, name: str) -> None:
        """Reload the page, as F5 does, and go on with that notebook. Kernels keep running."""
        self.page.once("dialog", lambda unsaved: unsaved.accept())
        self.page.reload()
        self._await_start()
        self.open(name)

    def new_page(self) -> Page:
        """Another tab, as closed to the outside and as closely watched as the first."""
        context = self._browser.new_context(
            viewport={"width": 1280, "height": 1200}, device_scale_factor=self._scale
        )
        context.set_default_timeout(PATIENCE * 1000)
        context.grant_permissions(["clipboard-read", "clipboard-write"])

        def block(route: Any) -> None:
            self.problems.append(f"outside request: {route.request.url}")
            route.abort()

        def listen(message: Any) -> None:
            if message.type == "error":
                self.problems.append(f"console: {message.text} ({message.location['url']})")

        context.route(lambda url: not url.startswith((self.address, "file:", "blob:")), block)
        page = context.new_page()
        page.on("console", listen)
        page.on("pageerror", lambda error: self.problems.append(f"page: {error.stack or error}"))
        return page

    def new_notebook(self, name: str = "scratch.ipynb") -> None:
        """Open an empty notebook with a fresh kernel."""
        kernel = {"name": "python3", "display_name": "Python 3"}
        empty = {"cells": [], "metadata": {"kernelspec": kernel}, "nbformat": 4}
        (self.folder / name).write_text(json.dumps({**empty, "nbformat_minor": 5}))
        self.open(name)

    def open(self, name: str, *, kernel: bool = True) -> None:
        """Open a notebook of `folder`. The other methods then act on it."""
        self.page.evaluate(
            """async ([path, kernel]) => {
                const options = { path, kernelPreference: { shouldStart: kernel } };
                window.panel = await jupyterapp.commands.execute(
                    "docmanager:open", kernel ? { path } : { ...options, factory: "Notebook" });
                await panel.context.ready;
                if (!kernel) return;
                await panel.sessionContext.ready;
                await panel.sessionContext.session.kernel.info;
            }""",
            [name, kernel],
        )

    @property
    def notebook(self) -> Locator:
        return self.page.locator(f"[id='{self.page.evaluate('panel.id')}'] .jp-Notebook")

    def run(self, code: str) -> Locator:
        """Run code as the notebook's first cell, and give its output area. Errors are raised."""
        self.page.evaluate(
            """async (code) => {
                jupyterapp.shell.activateById(panel.id);
                panel.content.activeCellIndex = 0;
                panel.content.activeCell.model.sharedModel.setSource(code);
                await jupyterapp.commands.execute("notebook:run-cell");
            }""",
            code,
        )
        self._raise_errors()
        return self.notebook.locator(".jp-Cell-outputArea").first

    def run_all(self) -> None:
        self.page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
        self._raise_errors()

    def outputs(self) -> list[dict[str, Any]]:
        """The outputs of every cell, as saving the notebook would store them."""
        return self.page.evaluate("panel.model.toJSON().cells.flatMap((c) => c.outputs ?? [])")

    def execute(self, code: str, expression: str = "None") -> Any:
        """Run code in the kernel, outside any cell, and give the value of a literal expression."""
        reply = self.page.evaluate(
            """async ([code, value]) => {
                const request = { code, user_expressions: { value }, store_history: false };
                const kernel = panel.sessionContext.session.kernel;
                return (await kernel.requestExecute(request).done).content;
            }""",
            [code, f"repr(({expression}))"],
        )
        answer = reply if reply["status"] != "ok" else reply["user_expressions"]["value"]
        if answer["status"] != "ok":
            raise RuntimeError("\n".join(answer.get("traceback", [answer["status"]])))
        return ast.literal_eval(ast.literal_eval(answer["data"]["text/plain"]))

    def value(self, expression: str) -> Any:
        return self.execute("", expression)

    def until(self, condition: Callable[[], Any], what: str = "the condition") -> Any:
        """Ask again on every frame until the answer is true."""
        deadline = time.monotonic() + PATIENCE / 4
        while not (answer := condition()):
            if time.monotonic() > deadline:
                raise TimeoutError(f"Waited in vain for {what}. Problems: {self.problems}")
            self.page.evaluate("new Promise(requestAnimationFrame)")
        return answer

    def set_theme(self, theme: str) -> None:
        """Switch JupyterLab to "light" or "dark"."""
        name = f"JupyterLab {theme.title()}"
        self.page.evaluate(
            "(theme) => jupyterapp.commands.execute('apputils:change-theme', { theme })", name
        )
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", name)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def screenshot(self, path: str | Path) -> None:
        """A picture of the whole notebook, however long."""
        size = self.page.viewport_size
        assert size is not None
        self.page.wait_for_function("!document.querySelector('.tk-view[aria-busy=true]')")
        height = self.page.evaluate("panel.content.outerNode.scrollHeight")
        self.page.set_viewport_size({**size, "height": min(height + 200, 16_000)})
        self.page.wait_for_function("!document.querySelector('.tk-view[aria-busy=true]')")
        self.page.evaluate("panel.content.outerNode.scrollTo(0, 0)")
        self.notebook.screenshot(path=path)
        self.page.set_viewport_size(size)

    def _raise_errors(self) -> None:
        errors = self.page.evaluate(
            """panel.model.toJSON().cells.flatMap((cell) => cell.outputs ?? [])
                .flatMap((output) => output.traceback ?? [])"""
        )
        if errors:
            raise RuntimeError("\n".join(errors))


@contextmanager
def open_lab(folder: Path, *, scale: float = 1) -> Iterator[Lab]:
    """Start JupyterLab on a folder and Chromium on it, with `scale` device pixels to a pixel."""
    expect.set_options(timeout=PATIENCE * 1000 / 4)
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-gpu"]
    with _server(folder) as (address, token), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=quiet)
        try:
            yield Lab(browser, address, token, folder, scale)
        finally:
            browser.close()


@contextmanager
def _server(folder: Path) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        home, token = Path(name), secrets.token_hex(16)
        for plugin, values in SETTINGS.items():
            path = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(values))
        environment = {
            **os.environ,
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            "PYTHONPATH": str(ROOT),
            "IPYTHONDIR": str(home / "ipython"),
            "JUPYTER_CONFIG_DIR": str(home / "config"),
            "JUPYTER_DATA_DIR": str(home / "data"),
            "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
            "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
            "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
            "JUPYTER_TOKEN": token,
        }
        command = [
            *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
            *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={folder}"),
            *("--LabApp.expose_app_in_browser=True", "--LabApp.extension_manager=readonly"),
            "--JupyterNotebookApp.expose_app_in_browser=True",
        ]
        with (home / "log").open("w") as log:
            process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            yield _address(process, home), token
        finally:
            process.terminate()
            try:
                process.wait(PATIENCE / 4)
            except subprocess.TimeoutExpired:
                process.kill()


def _address(process: subprocess.Popen[bytes], home: Path) -> str:
    deadline = time.monotonic() + PATIENCE
    while process.poll() is None and time.monotonic() < deadline:
        for record in (home / "runtime").glob("jpserver-*.json"):
            with suppress(json.JSONDecodeError):  # it is still being written
                return json.loads(record.read_text())["url"]
        time.sleep(0.05)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")


def main(notebook: str, picture: str, *options: str) -> None:
    """Run a copy of a notebook, save a picture of it, and print the problems seen."""
    with tempfile.TemporaryDirectory() as folder, open_lab(Path(folder)) as lab:
        shutil.copy(notebook, folder)
        if "--dark" in options:
            lab.set_theme("dark")
        lab.open(Path(notebook).name)
        lab.run_all()
        widgets = lab.notebook.locator("[data-mime-type$='widget-view+json']")
        expect(widgets.filter(has_text="Loading widget")).to_have_count(0)
        lab.screenshot(picture)
        print("\n".join(lab.problems) or "No console errors.")


if __name__ == "__main__":
    main(*sys.argv[1:])
