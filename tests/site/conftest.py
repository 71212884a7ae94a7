import functools
import os
import shutil
import subprocess
import sys
import threading
from html.parser import HTMLParser
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[2]
VOID = {"br", "hr", "input", "link", "meta", "img"}


class Node:
    def __init__(self, tag, attributes=(), parent=None):
        self.tag, self.attributes, self.parent, self.children = tag, dict(attributes), parent, []

    @property
    def text(self):
        return "".join(c if isinstance(c, str) else c.text for c in self.children)

    def walk(self):
        for child in self.children:
            if isinstance(child, Node):
                yield child
                yield from child.walk()

    def find(self, name):
        """By tag or class."""
        return [
            node
            for node in self.walk()
            if name in (node.tag, *(node.attributes.get("class") or "").split())
        ]


class Tree(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.root = self.current = Node("root")
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        node = Node(tag, attributes, self.current)
        self.current.children.append(node)
        if tag not in VOID:
            self.current = node

    def handle_endtag(self, tag):
        if tag not in VOID:
            assert self.current.tag == tag
            self.current = self.current.parent

    def handle_data(self, data):
        self.current.children.append(data)


@pytest.fixture(scope="session")
def parse():
    """HTML as a tree; fails on a tag that is closed out of turn."""
    return lambda html: Tree(html).root


@pytest.fixture
def render(write, parse):
    """Renders the given files, and returns each page's tree by its folder."""
    from annolint.site.project import Project

    def render(files, runs=None):
        for name, content in files.items():
            write(name, content)
        return {page.folder: parse(page.html) for page in Project(["."], runs).render().pages}

    return render


@pytest.fixture(scope="session")
def broken_links(parse):
    def broken_links(site):
        pages = {
            path.resolve(): parse(path.read_text("utf-8"))
            for path in site.rglob("*.html")
            if path.name != "404.html"
        }
        ids = {path: {n.attributes.get("id") for n in page.walk()} for path, page in pages.items()}
        broken = []
        for path, page in pages.items():
            for node in page.walk():
                url = urlsplit(node.attributes.get("href") or node.attributes.get("src") or "")
                target = (path.parent / unquote(url.path)).resolve() if url.path else path
                target = target / "index.html" if target.is_dir() else target
                has_anchor = not url.fragment or unquote(url.fragment) in ids.get(target, ())
                if not url.scheme and not (target.is_file() and has_anchor):
                    broken.append((path, url.geturl()))
        return broken

    return broken_links


@pytest.fixture(scope="session")
def environment():
    """For a child process that runs this checkout."""
    return os.environ | {"PYTHONPATH": str(ROOT)}


@pytest.fixture(scope="session")
def toy_site(tmp_path_factory, environment):
    """The fixture project, built with a small run and a full-size one."""
    project = tmp_path_factory.mktemp("project") / "project"
    shutil.copytree(ROOT / "tests/fixtures/site", project)
    (project / "toy/<img src=x onerror=alert(1)> a_b*c*d x[i](j) {{ x }}.py").write_text("x = 1\n")
    runs = [f"--run={sys.executable} demo.py --preset {size}" for size in ("tiny", "huge")]
    subprocess.run(
        [sys.executable, "-m", "annolint", "site", "toy", "--out", "out", *runs],
        cwd=project,
        env=environment,
        check=True,
    )
    return project / "out"


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def origin(toy_site):
    handler = functools.partial(QuietHandler, directory=toy_site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


# Playwright keeps an event loop running, which would break later tests that start their own.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        yield playwright.chromium.launch(executable_path=program, chromium_sandbox=not is_root)


@pytest.fixture
def visit(browser, origin):
    """Opens a page. The test fails on a console error, a dialog or a request to another origin."""
    problems, contexts = [], []

    def visit(path, base=origin, width=1400, **options):
        def guard(route):
            if route.request.url.startswith(base):
                route.continue_()
            else:
                problems.append(route.request.url)
                route.abort()

        contexts.append(browser.new_context(viewport={"width": width, "height": 900}, **options))
        contexts[-1].route("**/*", guard)
        page = contexts[-1].new_page()
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on("pageerror", problems.append)
        page.on("dialog", problems.append)
        page.goto(base + path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert problems == []
