"""Drives headless Chromium over its DevTools pipe."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import kill_group, start

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--remote-debugging-pipe",
    "--hide-scrollbars",
    # The browser itself is to call nobody either.
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Browser:
    def __init__(self):
        self.profile = tempfile.mkdtemp(prefix="ddptrace-browser-")
        # It takes orders on descriptor 3, and answers on 4.
        wrapper = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", CHROMIUM]
        self.process = start(
            *wrapper,
            *FLAGS,
            f"--user-data-dir={self.profile}",
            "about:blank",
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=False,
        )
        self.unread, self.events, self.orders, self.session = b"", [], 0, {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        kill_group(self.process)
        shutil.rmtree(self.profile, ignore_errors=True)

    def receive(self):
        while b"\0" not in self.unread:
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has ended"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        self.orders += 1
        order = {"id": self.orders, "method": method, "params": params, **self.session}
        os.write(self.process.stdin.fileno(), json.dumps(order).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.orders:
            pass
        assert "error" not in reply, reply
        return self.events.pop()["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path, dark=False, width=1280, height=900):
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.events.clear()
        self.call("Page.navigate", url=Path(path).resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        return reply["result"].get("value")

    def text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).textContent")

    def point_at(self, selector, x=3, y=3, click=False):
        box = self.evaluate(
            f"(node => (node.scrollIntoView({{block: 'center'}}), node.getBoundingClientRect()"
            f".toJSON()))(document.querySelector({json.dumps(selector)}))"
        )
        place = {"x": box["x"] + x, "y": box["y"] + y}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **place)
        for kind in ("mousePressed", "mouseReleased") if click else ():
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **place)

    def press(self, key):
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, key=key, text="\r" * (key == "Enter"))

    def complaints(self):
        kinds = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return [params for kind in kinds for params in self.seen(kind)]

    def requests(self):
        urls = [params["request"]["url"] for params in self.seen("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    def screenshot(self, path):
        Path(path).write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))
