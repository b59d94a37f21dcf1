"""Headless Chromium on the console, driven as a person would: by the words on the page."""

import base64
import json
import os
import shutil
import urllib.parse
import urllib.request

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from local_cluster import ClusterError, wait_for

HOSTILE = "<img src=x onerror=alert(1)>/é"
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--disable-dev-shm-usage", "--window-size=1280,900"]

# One script finds what a person would see under these words: in the dialog, if one is open.
FIND = """
const [selector, words] = arguments;
const scope = document.querySelector('dialog[open]') ?? document;
return [...scope.querySelectorAll(selector)].find((each) => each.checkVisibility()
  && [each.textContent.trim(), each.getAttribute('aria-label')].includes(words));
"""
TEXT = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText).join('\\n')"


def quote(name):
    return urllib.parse.quote(name, safe="")


def send(node, method, path, body=None, login="guest:guest"):
    """Calls the API beside the browser, to set a scene or to see what a click did."""
    request = urllib.request.Request(
        f"{node.http_url}/api/{path}", json.dumps(body or {}).encode() if method != "GET" else None,
        {"Authorization": "Basic " + base64.b64encode(login.encode()).decode()}, method=method)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=60) as response:
        return json.loads(response.read() or "null")


class Browser:
    def __init__(self):
        programs = shutil.which("chromium"), shutil.which("chromedriver")
        assert all(programs), "chromium or chromedriver is missing: run scripts/setup test"
        options = webdriver.ChromeOptions()
        options.binary_location = programs[0]
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for flag in FLAGS + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service(programs[1]), options=options)

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def until(self, attempt, what):
        try:
            return wait_for(attempt, what, 20)
        except ClusterError as error:
            raise AssertionError(f"{error}. The page says:\n{self.text('body')}") from None

    def text(self, selector="main"):
        return self.run(TEXT, selector)

    def sees(self, words, within="body"):
        self.until(lambda: words in self.text(within), f"{words!r} in {within}")

    def no_longer_sees(self, words, within="main"):
        self.until(lambda: words not in self.text(within), f"{words!r} to leave {within}")

    def find(self, selector, words):
        return self.until(lambda: self.run(FIND, selector, words), f"{selector} {words!r}")

    def click(self, words):
        def attempt():
            try:
                self.find("button, a, input", words).click()
            except StaleElementReferenceException:
                return False
            return True

        self.until(attempt, f"{words!r} to stand still")

    def field(self, name):
        script = "return (document.querySelector('dialog') ?? document).querySelector(arguments[0])"
        return self.until(lambda: self.run(script, f"[name='{name}']"), f"the field {name}")

    def fill(self, **values):
        for name, value in values.items():
            field = self.field(name)
            if value is True:
                field.click()
            elif field.tag_name == "select":
                Select(field).select_by_value(value)
            else:
                self.run("arguments[0].value = arguments[1]", field, value)

    def act(self, opener, action, **values):
        """Opens a dialog, fills it in, and waits until it has done its work."""
        self.click(opener)
        self.until(lambda: self.text("dialog"), "a dialog")
        self.fill(**values)
        self.click(action)
        self.until(lambda: not self.text("dialog"), "the dialog to close")

    def element(self, selector):
        return self.until(lambda: self.driver.find_elements(By.CSS_SELECTOR, selector), selector)[0]

    def load(self, node):
        self.driver.get(f"{node.http_url}/logo.svg")
        self.run("sessionStorage.clear()")
        self.driver.get(node.http_url)

    def log_in(self, node, name="guest", password="guest"):
        self.load(node)
        self.fill(name=name, password=password)
        self.click("Log in")
        self.sees("Overview", "h1")

    def go(self, address):
        self.driver.execute_async_script(
            "addEventListener('hashchange', () => arguments[1](), {once: true});"
            "if (location.hash === arguments[0]) dispatchEvent(new Event('hashchange'));"
            "location.hash = arguments[0];", f"#/{address}")

    def wait_for_refreshes(self, path, count=2):
        script = ("return performance.getEntriesByType('resource')"
                  ".filter((entry) => entry.name.includes(arguments[0])).length")
        self.run("performance.clearResourceTimings()")
        self.until(lambda: self.run(script, f"/api/{path}") >= count, f"{path} to be read again")

    def faults(self):
        """Script errors and breaches of the content security policy, since the last call."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]
