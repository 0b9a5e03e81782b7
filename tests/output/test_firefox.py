"""The viewer in Firefox, driven by its own Marionette protocol: Playwright needs a patched one."""

import json
import shutil
import socket
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from tests.output.browsing import PAINTED
from tests.output.stores import layout_of, make_store, noise
from tests.pipeline.servers import LOOPBACK, free_ports, running, wait_until
from tilemosaic.output.findings.listing import findings


@pytest.fixture
def firefox(tmp_path):
    """A function that sends one WebDriver command, and returns its value."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on the PATH")
    (port,), profile = free_ports(1), tmp_path / "profile"
    preferences = {"marionette.port": port, "network.dns.disabled": True, "network.trr.mode": 5}
    profile.mkdir()
    lines = (f"user_pref({json.dumps(each)[1:-1]});\n" for each in preferences.items())
    (profile / "user.js").write_text("".join(lines))
    with ExitStack() as stack:
        stack.enter_context(running(program, "--headless", "--marionette", "--profile", profile))

        def connect():
            with suppress(ConnectionError):
                line = stack.enter_context(socket.create_connection((LOOPBACK, port), 60))
                streams.append(stack.enter_context(line.makefile("rwb")))
            return streams

        def receive():
            size = b"".join(iter(lambda: streams[0].read(1) or b":", b":"))
            return json.loads(streams[0].read(int(size)))

        def send(command, **parameters):
            body = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
            streams[0].write(b"%d:%s" % (len(body), body))
            streams[0].flush()
            _, _, error, result = receive()
            assert not error, error
            return result.get("value")

        streams = []
        wait_until(connect)
        receive()
        send("NewSession")
        yield send


def test_a_line_is_marked_and_named_in_firefox(tmp_path, started, firefox):
    store = make_store(tmp_path / "m.zarr", layout_of((256, 256)), {(0, 0): noise((256, 256))})

    def script(expression):
        return firefox("ExecuteScript", script=f"return {expression}", args=[])

    def act(kind, actions):
        firefox("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def press(keys):
        act("key", [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")])

    firefox("Navigate", url=started(store).url)
    wait_until(lambda: script(f"({PAINTED})()") == 256**2)
    script("document.querySelector('#line').click()")
    click = [{"type": way, "button": 0} for way in ("pointerDown", "pointerUp")]
    for x in 700, 800:
        act("pointer", [{"type": "pointerMove", "x": x, "y": 300}, *click])
    shown, _ = script("document.querySelector('.distance').textContent").split()
    press("\ue007")  # Enter
    wait_until(lambda: script("document.activeElement.id") == "finding-name")
    press("Cable\ue007")
    wait_until(lambda: findings(store)[0].name == "Cable")
    assert np.ptp(findings(store)[0].points[:, 0]) == pytest.approx(float(shown), abs=1e-3)
