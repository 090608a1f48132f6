"""The dashboard and the game, in real Chromium."""

import json
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from qloop.models.files import load_policy

from ..conftest import needs
from ..crowd import Crowd
from ..policies import table_with
from ..services import Client, qloop, until

HOSTILE = "<img src=x onerror=alert(1)>"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """Any script error, alert, or request to another host fails the test."""
    context, faults = browser.new_context(), []
    page = context.new_page()
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on(
        "console", lambda line: "Content Security Policy" in line.text and faults.append(line.text)
    )
    page.on("request", lambda asked: "//127.0.0.1:" in asked.url or faults.append(asked.url))
    yield page
    context.close()
    assert faults == []


def region(page, name):
    return page.get_by_role("region", name=name)


def test_empty_missing_and_unreachable_each_have_a_state(page, serve):
    service = serve()
    page.goto(f"{service.url}/#/policies/nobody")
    expect(page.get_by_text("there is no policy named 'nobody'")).to_be_visible()
    page.get_by_role("link", name="All policies").click()
    expect(page.get_by_text("No policies yet")).to_be_visible()
    page.get_by_role("link", name=service.create().name).click()
    expect(page.get_by_text("No episode has ended yet.")).to_be_visible()
    service.kill()
    expect(page.get_by_role("alert")).to_contain_text("not answering")


def test_names_that_are_html_stay_text(page, front):
    policy = front.policy(quote(HOSTILE))
    policy.ok("", {"kind": "table", "actions": [HOSTILE, "b"], "learning": {"alpha": 1}}, "PUT")
    policy.ok("/transitions", [[HOSTILE, 0, 7, None, True], ["plain", 1, 1, None, True]])
    policy.post("/transitions", {HOSTILE: 1})
    page.goto(front.url)
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    expect(region(page, "Refused input")).to_contain_text(HOSTILE)
    policy.ok("/transitions", ["plain", 1, 1, None, True], headers={"Qloop-Sender": HOSTILE})
    page.get_by_role("button", name="Show who sent what").click()
    expect(region(page, "Senders").locator("td.text")).to_have_text(["(none)", HOSTILE])
    page.get_by_label("Search states").fill("onerror")
    expect(region(page, "Table").locator("td.state")).to_have_text([HOSTILE])
    page.get_by_label("State", exact=True).fill(HOSTILE)
    page.keyboard.press("Enter")
    expect(region(page, "Try a state")).to_contain_text(f"{HOSTILE}7b0")
    assert page.locator("main img").count() == 0


def test_a_policy_is_tuned_paused_saved_rolled_back_and_downloaded_by_keyboard(
    page, front, tmp_path
):
    policy = table_with(front, {0: [1, 2]})
    page.goto(f"{front.url}/#/policies/{policy.name}")
    expect(page.get_by_label("γ")).to_have_value("0.9")
    for label, value in (("α", "0.25"), ("γ", "0.5"), ("ε", "0.1")):
        page.get_by_label(label).fill(value)
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Settings changed.")
    assert [policy.describe()["learning"][name] for name in ("alpha", "gamma", "epsilon")] == [
        0.25,
        0.5,
        0.1,
    ]
    page.get_by_role("button", name="Pause learning").press("Enter")
    expect(page.get_by_role("button", name="Resume learning")).to_be_focused()
    assert policy.describe()["learning"]["paused"]
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(region(page, "Versions")).to_contain_text("saved")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").press("Enter")
    download.value.save_as(tmp_path / "got.json")
    assert load_policy(tmp_path / "got.json").values.rows == {"0": [1, 2]}
    page.get_by_role("button", name="Roll back to version 1").press("Enter")
    assert until(lambda: policy.q(0) == [0, 0])


def test_a_grid_fills_in_and_charts_are_drawn_as_it_learns(page, serve, tmp_path):
    qloop("train", "GridWorld-v0", "--out", tmp_path / "grid.json", "--steps", 1)
    service = serve("grid.json")
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(f"{service.url}/#/policies/grid")
    cell = region(page, "Best action in each cell").locator(".cell").nth(23)
    service.policy("grid").ok("", {"learning": {"alpha": 0.5}}, "PATCH")
    Crowd(service.policy("grid"), "GridWorld-v0", 1, at_random=True).play(5000)
    expect(cell).to_have_text("→1.00")
    expect(page.locator(".chart canvas:visible")).to_have_count(3)
    expect(region(page, "Share of each action")).to_contain_text("right")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_hints_say_why_learning_cannot_work(page, front):
    policy = front.create(learning={"epsilon": 0})
    policy.ok("/transitions", [[clock, 0, 0, clock + 1] for clock in range(1200)])
    page.goto(f"{front.url}/#/policies/{policy.name}")
    hints = [
        "No episode has ever ended",
        "Every reward has been zero",
        "Nearly every state is new",
        "Nothing explores",
    ]
    expect(page.locator("main .banner")).to_contain_text(hints)
    healthy = front.create()
    healthy.ok("/transitions", [[n % 5, n % 2, 1, 0, n % 9 == 0] for n in range(1200)])
    assert healthy.ok("/activity", method="GET")["hints"] == []


def test_a_service_with_keys_asks_for_one(page, serve):
    key = "an-admin-key-for-the-page"
    service = serve(env={"QLOOP_ADMIN_KEY": key})
    name = Client(service.url, {"Authorization": f"Bearer {key}"}).create("dqn", state_size=2).name
    page.goto(service.url)
    for attempt, shows in (("wrong", "not known"), (key, name)):
        page.get_by_label("Admin key").fill(attempt)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shows)).to_be_visible()
    page.get_by_role("link", name=name).click()
    for state, shows in (("1, 2, 3", "expected 2 numbers"), ("1, 2", "0")):
        page.get_by_label("State", exact=True).fill(state)
        page.keyboard.press("Enter")
        expect(region(page, "Try a state")).to_contain_text(shows)
    expect(region(page, "Try a state").locator(".bar")).to_have_count(2)


def test_the_pong_opponent_starts_blank_and_gets_good(page, serve):
    service = serve()
    page.goto(f"{service.url}/#/play")
    page.get_by_role("button", name="Play").click()
    expect(page.locator("canvas")).to_be_focused()
    page.keyboard.press("ArrowUp")
    pong = service.policy("pong")

    def played(count):
        page.wait_for_timeout(100)
        return pong.request("GET", "").json().get("transitions", {}).get("applied", 0) >= count

    def has_stopped():
        before = pong.describe()["transitions"]
        page.wait_for_timeout(500)
        return pong.describe()["transitions"] == before

    def is_blank_copy(reply):
        copy = reply.json() if reply.url.endswith("/local") and reply.status == 200 else {}
        return copy.get("partial") is False and not copy["values"]["rows"]

    until(lambda: played(5))
    page.get_by_role("button", name="Fast-forward").click()
    until(lambda: played(3000), 120)
    steps = map(json.loads, pong.request("GET", "/transitions").data.splitlines()[1:])
    returned = [step["reward"] > 0 for step in steps if step["terminated"]]
    assert sum(returned[-40:]) >= 30
    assert not all(returned[:15])
    expect(region(page, "Your opponent")).to_contain_text("%")

    page.get_by_role("button", name="Fast-forward").click()
    # The last steps are sent in the background, and would otherwise be learned afterwards.
    until(has_stopped)
    pong.settle()
    with page.expect_response(is_blank_copy):
        page.get_by_role("button", name="Make it forget").click()
    expect(page.get_by_role("status")).to_have_text("It is blank again.")
