"""The Play page, in real Chromium."""

import json
import signal

from playwright.sync_api import expect

from ..services import until
from .test_dashboard import figure, region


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
        page.get_by_role("button", name="Make it forget").dblclick()
    expect(page.get_by_role("status")).to_have_text("It is blank again.")
    expect(figure(page, "Steps learned")).to_have_text("0")
    expect(page.locator("canvas")).to_be_focused()


def test_an_outage_is_shown_and_its_moves_are_kept_past_a_reload(page, serve):
    service = serve()
    page.set_viewport_size({"width": 740, "height": 360})
    page.goto(f"{service.url}/#/play")
    expect(figure(page, "Steps learned")).to_have_text("0")
    expect(page.locator("canvas")).to_be_in_viewport(ratio=1)
    service.signal_all(signal.SIGSTOP)
    page.get_by_role("button", name="Fast-forward").click()
    expect(page.get_by_role("alert")).to_contain_text("keeps the moves")
    page.get_by_role("button", name="Fast-forward").click()
    service.kill()
    page.get_by_role("link", name="See its charts").click()
    page.get_by_role("link", name="Play").click()
    lost = int(figure(page, "Score").inner_text().split(":")[0])
    page.goto("about:blank")

    service = serve(port=service.port)
    page.goto(f"{service.url}/#/play")

    def misses():
        page.wait_for_timeout(100)
        steps = service.policy("pong").request("GET", "/transitions").data.splitlines()[1:]
        return sum(step["terminated"] and step["reward"] < 0 for step in map(json.loads, steps))

    assert lost > 0
    until(lambda: misses() == lost)
