"""What only the JavaScript client has to get right."""

import json
import subprocess
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import sync_playwright

from ..conftest import needs
from ..service.conftest import QUIET
from ..services import ROOT, until
from .driving import logged, rewards

CLIENT = ROOT / "clients/javascript"


def node(code, cwd=CLIENT, module="./qloop.js"):
    code = f'import {{ Client }} from "{module}"; {code}'
    command = [needs("node"), "--expose-gc", "--input-type=module", "-e", code]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        ('new Client("a", "http://localhost:1")', "localhost:1"),
        ('await new Client("a").step(1, 0, [true, false])', "[true,false]"),
        ('await new Client("a").step(1, 0, { done: true })', "done"),
        ('await new Client("a").begin({ seen: new Set([1]) })', "Set"),
        ('await new Client("a").begin(2n)', "BigInt"),
        ('new Client("a", { url: "localhost:1" })', "localhost:1"),
        ('new Client("a").player({ skill: 50 })', "from 0 to 1"),
        ('new Client("a", { shipped: {} })', "local: true"),
        ('new Client("a", { local: true, shipped: {} })', "qloop export"),
    ],
)
def test_the_javascript_client_refuses_what_it_would_ignore_or_could_not_send(call, named):
    error = next(line for line in node(call).stderr.splitlines() if line.startswith("TypeError"))
    assert named in error


def test_the_npm_package_installs_and_plays(front, tmp_path):
    npm = [needs("npm"), "--offline", "--no-update-notifier", "--cache", tmp_path / "npm"]
    (tmp_path / "package.json").write_text("{}")
    packed = subprocess.check_output([*npm, "pack", "--silent", CLIENT], cwd=tmp_path, text=True)
    subprocess.run([*npm, "install", "--no-audit", f"./{packed.strip()}"], cwd=tmp_path, check=True)
    installed = tmp_path / "node_modules/qloop-client"
    assert (installed / json.loads((installed / "package.json").read_text())["types"]).exists()
    code = f"""
        const client = new Client("npm", {{ url: "{front.url}", local: true, cacheDir: "saves" }});
        await client.create(2, {{ state_size: 1 }});
        await client.begin(new Float32Array([0.5]));
        await client.step(1, null, {{ terminated: true }});
        console.log(await client.close(), client.fallbacks);"""
    done = node(code, tmp_path, "qloop-client")
    assert (done.stdout, done.stderr, rewards(front, "npm")) == ("0 0\n", "", [1])


def test_node_ends_soon_with_the_service_silent_and_process_exit_loses_nothing(
    front, relay, tmp_path
):
    name = front.create().name
    options = json.dumps({"url": relay.url, "local": True, "cache_dir": str(tmp_path / "saves")})
    start = f'const client = new Client("{name}", {options}); await client.ready;'
    play = "client.beginNow(0); await new Promise((go) => setTimeout(go, 200)); client.stepNow"
    relay.stall()
    began = time.monotonic()
    assert node(f"{start} {play}(1, 1);").returncode == 0
    assert time.monotonic() - began < 6
    assert "never reached" not in node(f"{start} {play}(2, 1); process.exit();").stderr
    relay.restore()
    node(f"{start} await client.close(30_000);")
    assert rewards(front, name) == [1, 2]


def test_a_client_that_is_dropped_delivers_and_stops(front, relay):
    name = front.create().name
    node(f"""
        (function play() {{
          const client = new Client("{name}", {{ url: "{relay.url}", local: true }});
          client.beginNow(0);
          client.stepNow(1, 1);
        }})();
        setInterval(gc, 20);
        setTimeout(process.exit, 1500);""")
    assert (rewards(front, name), relay.sent.count(b"/local HTTP") < 2) == ([1], True)


def test_a_local_state_may_have_the_name_of_an_objects_own_member(front):
    policy = front.create(learning={"alpha": 1, "epsilon": 0})
    policy.ok("/transitions", ["__proto__", 1, 1, None, True])
    done = node(f"""
        const client = new Client("{policy.name}", {{ url: "{front.url}", local: true }});
        await client.create(2);
        console.log(client.beginNow("__proto__"), client.beginNow("constructor"));""")
    assert done.stdout == "1 0\n", done.stderr


@pytest.fixture(scope="module")
def browser():
    foreign = "--host-resolver-rules=MAP game.test 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs("chromium"), args=[*QUIET, foreign])


@pytest.fixture(scope="module")
def site():
    """The port of a game's own web server, which stays up when the service does not."""
    handler = partial(SimpleHTTPRequestHandler, directory=CLIENT)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.fixture
def open_tab(browser, site):
    """Tabs share their storage. A script error fails the test."""
    context, faults = browser.new_context(), []

    def open_one(host="127.0.0.1"):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.goto(f"http://{host}:{site}/")
        return page

    yield open_one
    context.close()
    assert faults == []


def start(page, name, **options):
    """Gives the page a `client`, and gives its version."""
    script = """async ([name, options]) => {
        window.client = new (await import("./qloop.js")).Client(name, options);
        await client.create(2);
        return client.version;
    }"""
    return page.evaluate(script, [name, options])


def play(page, first, last):
    script = """([first, last]) => {
        client.beginNow(0);
        for (let reward = first; reward <= last; reward++) client.stepNow(reward, reward % 7);
    }"""
    page.evaluate(script, [first, last])


def test_an_endless_loop_plays_through_a_stall_and_catches_up(front, relay, open_tab):
    page = open_tab()
    start(page, "endless", url=relay.url, deadline=50)
    page.evaluate("""() => void (async () => {
        await client.begin(0);
        for (window.steps = 0; !window.stops; ) await client.step(++steps, steps % 7);
        window.lost = await client.close(30_000);
    })()""")
    page.wait_for_function("window.steps > 3")
    relay.stall()
    page.wait_for_function("client.fallbacks > 100")
    relay.restore()
    until(lambda: any(s.get("version") and s["reward"] > 100 for s in logged(front, "endless")))
    page.evaluate("window.stops = true")
    page.wait_for_function("window.lost === 0")
    assert rewards(front, "endless") == list(range(1, page.evaluate("steps") + 1))


@pytest.mark.parametrize("runtime", ["node", "chromium"])
def test_an_endless_local_loop_lets_timers_and_downloads_in(front, request, runtime):
    name, options = front.create().name, {"url": front.url, "local": True}
    loop = """(async () => {
        let isLate = false;
        setTimeout(() => (isLate = true), 100);
        while (client.version === null || !isLate) await client.begin(0);
        return client.version;
    })()"""
    client = f'new Client("{name}", {json.dumps(options)})'
    if runtime == "node":
        assert node(f"const client = {client}; console.log(await {loop});").stdout == "1\n"
    else:
        page = request.getfixturevalue("open_tab")()
        script = f'import("./qloop.js").then(({{ Client }}) => ((client = {client}), {loop}))'
        assert page.evaluate(script) == 1


def test_a_page_that_is_reloaded_sends_its_queue(front, open_tab):
    name, page = front.create().name, open_tab()
    start(page, name, url=front.url, local=True)
    with page.expect_navigation():
        page.evaluate("""() => {
            client.beginNow(0);
            for (let reward = 1; reward < 500; reward++) client.stepNow(reward, 1);
            addEventListener("pagehide", () => client.stepNow(500, 1, { truncated: true }));
            location.reload();
        }""")
    until(lambda: 500 in rewards(front, name))
    assert rewards(front, name) == list(range(1, 501))


def test_pages_play_offline_from_indexeddb_and_their_steps_arrive_once(front, relay, open_tab):
    page = open_tab()
    options = {"url": relay.url, "local": True, "cacheDir": "saves"}
    start(page, "paged", **options)
    page.evaluate("client.close()")
    relay.cut()
    for first in (1, 51):
        page.reload()
        assert start(page, "paged", **options) == 1
        play(page, first, first + 49)
    page.reload()
    tabs = [page, open_tab()]
    assert [start(tab, "paged", **options) for tab in tabs] == [1, 1]
    relay.restore()
    assert [tab.evaluate("client.close(30_000)") for tab in tabs] == [0, 0]
    assert rewards(front, "paged") == list(range(1, 101))
    kept = """new Promise((resolve) => (indexedDB.open("saves").onsuccess = ({ target }) => {
        const keys = target.result.transaction("kept").objectStore("kept").getAllKeys();
        keys.onsuccess = () => resolve(keys.result);
    }))"""
    assert page.evaluate(kept) == [["paged", "copy"]]


def test_a_page_from_another_origin_is_told_of_the_option(front, open_tab, site):
    page = open_tab("game.test")
    with page.expect_console_message(lambda line: line.text.startswith("qloop:")) as warning:
        start(page, "foreign", url=front.url)
    assert f"--origins http://game.test:{site}" in warning.value.text
