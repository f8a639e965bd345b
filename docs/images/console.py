"""Draws console.jpg: the demo's console after two simulated slides. It needs Playwright and chromium."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

with TemporaryDirectory() as folder, sync_playwright() as playwright:
    command = [sys.executable, "-m", "gpupath", "demo", "--console", "--pipeline", "slide", "--out", folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            address = next(line for line in demo.stdout if line.startswith("Console: ")).split()[1]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(address)
            for number, subject in enumerate(["S-016", "S-017"], 1):
                page.fill("#subject", subject)
                page.fill("#site", "left cheek")
                page.click("#start")
                page.wait_for_selector(f"#said:has-text('000{number}.pos')")
                page.wait_for_timeout(1000)
            page.screenshot(path=Path(__file__).with_suffix(".jpg"), quality=80)
        finally:
            demo.send_signal(signal.SIGINT)
