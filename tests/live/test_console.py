"""The console in a real browser, and its server with a plain client. All of it is on loopback."""

import asyncio
import json
import re
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
from live import toy
from tornado.websocket import websocket_connect

import gpupath
from gpupath.io.manifest import read_manifest
from gpupath.io.store.recording import read_recording
from gpupath.live.console import Console, desk
from gpupath.records.verdict import GUESSING, TOO_CLOSE, Verdict

MARKUP = "<img src=x onerror=alert(1)>"


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def serve(tmp_path):
    """Opens a console, which acquires on a thread of its own until the test ends."""
    with ExitStack() as stack:

        def open_console(rig, pipeline="toy", model=None, **options):
            console = stack.enter_context(Console(pipeline, rig, tmp_path / "run", model, "cpu", **options))
            thread = threading.Thread(target=console.run)
            thread.start()

            @stack.callback
            def end():
                while thread.is_alive():
                    for do in ("stop", "end"):
                        console._desk.obey(desk.Request(do=do), desk.Visitor())
                    thread.join(0.05)

            return console

        yield open_console


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium")
    api.expect.set_options(timeout=60_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def visit(browser, expect):
    """Opens a console's page, and fails the test on any error in it or any request that leaves its server."""
    context, wrong = browser.new_context(), []

    def open_page(console):
        page = context.new_page()
        page.on("pageerror", lambda error: wrong.append(error))
        page.on("dialog", lambda dialog: wrong.append(dialog.message))
        page.on("request", lambda each: each.url.startswith(console.address) or wrong.append(each.url))
        page.goto(console.address)
        expect(page.locator("#pipeline")).not_to_be_empty()
        return page

    yield open_page
    context.close()
    assert wrong == []


def press_start(page, expect):
    expect(page.locator("#start")).to_be_enabled()
    page.wait_for_timeout(450)  # a quicker second press is a pedal's bounce, or a barcode reader's
    page.keyboard.press("Space")


@pytest.mark.parametrize("name", ["volume", "slide", "spectra", "pws"])
def test_a_procedure_with_a_fault_and_a_reload(name, studies, serve, visit, expect, tmp_path):
    folder, (unwatched, _) = studies(name)
    rig = folder / "console.toml"
    rig.write_text((folder / "rig.toml").read_text() + 'faults = [{ kind = "drop", specimen = 2, frame = 2 }]\n')
    console = serve(rig, name, folder / "model.h5")
    page, out = visit(console), tmp_path / "run"

    page.keyboard.type("P 017\n")  # as a barcode reader does
    expect(page.locator("#activity")).to_have_text("Ready")
    press_start(page, expect)
    until(lambda: console.session.newest)
    page.reload()
    expect(page.locator("#headline")).to_have_text(unwatched.result.verdict.label)
    expect(page.locator("#stage")).to_have_attribute("data-of", "result")
    expect(page.locator("#view canvas:visible")).to_have_count(1)
    expect(page.locator("#subject")).to_have_value("P 017")
    expect(page.locator("#running")).to_be_visible(visible=name != "slide")
    assert read_recording(out / "P_017-0001.raw.h5").checksum() == read_recording(unwatched.recording).checksum()
    page.fill("#note", MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator("#rows")).to_contain_text(MARKUP)

    press_start(page, expect)
    expect(page.locator("#headline")).to_have_text("failed")
    expect(page.locator("#reasons")).to_contain_text("the instrument closed it")
    expect(page.locator("#chips .fault")).to_have_count(1)
    expect(page.locator("#view canvas:visible")).to_have_count(1)  # what came of it
    expect(page.locator("#light")).to_have_text("Light off")

    press_start(page, expect)
    expect(page.locator("#rows a")).to_have_count(2)
    expect(page.locator("#chips .fault")).to_have_count(0)
    first, failed, _ = read_manifest(out / "session.csv")
    assert (first.subject, first.columns["note"], failed.columns["verdict"]) == ("P 017", MARKUP, "failed")
    verdicts = [gpupath.load(each).verdict for each in out.glob("*.result.h5")]
    for caution in console.session.model.subject_verdict(verdicts).cautions * (name != "slide"):
        expect(page.locator("main")).to_contain_text(caution)
    if name == "spectra":  # whose sites stand alone
        expect(page.locator("#running-headline")).to_contain_text(verdicts[0].label)
        with page.context.expect_page(timeout=120_000) as opened:  # it is drawn at a low priority
            page.locator("#rows td").first.click()
        expect(opened.value.locator("h1")).to_contain_text("spectra result")


def test_a_veto_brings_the_next_best_cell_into_the_position_list(studies, serve, visit, expect, tmp_path):
    folder, _ = studies("slide")
    rig = folder / "veto.toml"
    rig.write_text((folder / "rig.toml").read_text().replace("[scan]", "[scan]\nbest = 2\nmin_cells = 1"))
    page, stem = visit(serve(rig, "slide", folder / "model.h5")), tmp_path / "run/specimen-0001"

    def listed():
        return [int(each) for each in re.findall(r'"cell-(\d+)"', stem.with_suffix(".pos").read_text())]

    page.click("#start")
    expect(page.locator("#choices button")).to_have_count(2)
    expect(page.locator("#choices img").first).not_to_have_js_property("naturalWidth", 0)
    before, spare = listed(), gpupath.load(f"{stem}.result.h5").next_best["id"].iloc[0]
    page.locator("#choices button").first.click()
    expect(page.locator("#choices .vetoed")).to_have_count(1)
    assert sorted(listed()) == sorted([before[1], spare]) == sorted(gpupath.load(f"{stem}.result.h5").cells["id"])
    page.locator("#choices .vetoed").click()
    expect(page.locator("#choices button")).to_have_count(2)
    assert listed() == before
    gpupath.load(f"{stem}.result.h5").vetoed(before[1:]).save(f"{stem}.result.h5", overwrite=True)  # as napari does
    expect(page.locator("#choices .vetoed")).to_have_count(1)
    assert sorted(listed()) == sorted([before[0], spare])


def test_no_barcode_puts_the_light_on(serve, visit, expect, tmp_path):
    page = visit(serve(toy.rig(tmp_path)))
    asked = []
    page.on("websocket", lambda socket: socket.on("framesent", asked.append))
    page.clock.install()
    page.reload()
    expect(page.locator("#start")).to_be_enabled()
    page.clock.pause_at(time.time() + 100)  # so the keys are a burst, however busy the machine
    for code in (" P017\n", "P017\n \n", "P017\tleft\t\n", "P017\tleft\t\t\n", "P017\tleft\t\t "):
        for each in code:
            page.keyboard.press({"\t": "Tab"}.get(each, each))
        page.clock.run_for(1000)
    page.keyboard.press("Escape")
    while '{"do":"stop"}' not in asked:
        page.wait_for_timeout(10)
    assert {json.loads(each)["do"] for each in asked if each.startswith("{")} == {"name", "stop"}
    expect(page.locator("#subject")).to_have_value("P017")


def test_cautions_are_shown_and_logged_and_a_useless_model_is_blamed(serve, visit, expect, tmp_path, monkeypatch):
    useless = Verdict.of({"a": 1.0}, [TOO_CLOSE, f"{GUESSING}: 50%"])
    verdicts = [Verdict("a", 1.0, cautions=("it is untested",)), useless]
    monkeypatch.setattr(toy, "Verdict", SimpleNamespace(of=lambda *_: verdicts.pop(0)))
    page = visit(serve(toy.rig(tmp_path)))
    press_start(page, expect)
    expect(page.locator("#cautions")).to_have_text("it is untested.")
    press_start(page, expect)
    expect(page.locator("#reasons")).to_contain_text("Train a better model")
    expect(page.locator("#reasons strong")).to_have_count(1)
    assert read_manifest(tmp_path / "run/session.csv")[0].columns["cautions"] == "it is untested"


def test_prompts_stop_and_a_second_page(serve, visit, expect, tmp_path):
    rig = toy.rig(tmp_path, scan={"planes": 100, "dark_valid_s": 600}, simulation={"frame_s": 0.05})
    rig.write_text(rig.read_text().replace(";:CONF:TARGET {target}", ""))
    console = serve(rig, subject=MARKUP)
    page = visit(console)
    expect(page.locator("#next-standards")).to_have_text("due at the next Start")
    for instruction in ("Cover the lens.", "Go back to the specimen."):
        press_start(page, expect)
        expect(page.locator("#instruction")).to_have_text(instruction)
    press_start(page, expect)
    expect(page.locator("#next-standards")).to_have_text("good for 10 min more")
    expect(page.locator("#standards")).to_contain_text("0 min old")
    second = visit(console)
    page.close()
    frames = console.session.status.frames
    until(lambda: console.session.status.frames > frames + 2)
    second.keyboard.press("Escape")
    expect(second.locator("#headline")).to_have_text("stopped")
    expect(second.locator("#rows")).to_contain_text("stopped")
    expect(second.locator("#whose")).to_have_text(MARKUP)
    recording = console.session.latest
    assert not console.session.source.simulated.light
    np.testing.assert_array_equal(recording.frames(), toy.truth(1, 100)[: recording.count])


def talk(console, *requests, then=lambda: None):
    """Send requests as a page that never draws anything, and stay connected until `then` returns."""

    async def connected():
        page = await websocket_connect(console.address.replace("http", "ws") + "socket")
        for request in requests:
            await page.write_message(json.dumps(request))
        await asyncio.to_thread(then)
        page.close()
        count = 0
        while await page.read_message() is not None:
            count += 1
        return count

    with ThreadPoolExecutor(1) as pool:  # Playwright may have a loop on this thread
        return pool.submit(asyncio.run, connected()).result()


@pytest.mark.parametrize("ending", ["closed", "SILENCE_S", "PREVIEW_S"])
def test_a_previews_light_goes_off_and_nothing_is_recorded(serve, tmp_path, monkeypatch, ending):
    console = serve(toy.rig(tmp_path))
    rig = console.session.source.simulated
    monkeypatch.setattr(desk, "SILENCE_S", 1000)

    def watch():
        until(lambda: console._desk.shot)
        assert rig.light
        if ending != "closed":
            monkeypatch.setattr(desk, ending, 0.1)
            until(lambda: not rig.light)

    talk(console, {"do": "preview"}, then=watch)
    until(lambda: not rig.light)
    assert not (tmp_path / "run").exists()


def test_a_page_that_hangs_is_sent_nothing_more_and_bad_requests_do_nothing(serve, tmp_path):
    console = serve(toy.rig(tmp_path, scan={"planes": 30}, simulation={"frame_s": 0.01}))
    requests = [{"do": "explode"}, [], {"do": "move", "number": -1}, {"do": "start"}, {"do": "start"}]
    assert talk(console, *requests, then=lambda: until(lambda: console._review.card)) == 1
    console.session.wait()
    assert [row["name"] for row in console.session.log.rows] == ["specimen-0001"]
    np.testing.assert_array_equal(console.session.latest.frames(), toy.truth(1, 30))


def test_only_its_own_page_is_answered(serve, tmp_path):
    address = urlsplit(serve(toy.rig(tmp_path)).address)
    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": "a"}

    def status(path, **headers):
        connection = HTTPConnection(address.netloc)
        connection.request("GET", path, headers=headers)
        with closing(connection), connection.getresponse() as response:
            return response.status

    own, socket = address.path, f"{address.path}socket"
    assert address.hostname == "127.0.0.1" and len(own) > 32
    assert (status(own), status(socket, **upgrade, Origin=f"http://{address.netloc}")) == (200, 101)
    assert {status(own + each) for each in ("report/..%2Frig", "..%2Fdesk.py", "desk.py")} == {404}
    assert {
        status("/"),
        status("/wrong/"),
        status("//socket", **upgrade),
        status(own, Host="elsewhere.invalid"),
        status(own, **{"Sec-Fetch-Site": "cross-site"}),
        status(socket, **upgrade, Origin="http://127.0.0.1:1"),
        status(socket, **upgrade, Origin="null"),
    } == {403}
