"""The dashboard and /docs, in real Chromium."""

import subprocess
from urllib.parse import quote

import gymnasium
from playwright.sync_api import expect

from qloop.models.files import load_policy

from ..conftest import needs
from ..crowd import Crowd
from ..policies import table_with
from ..services import Client, qloop, until
from .test_fields import FIELDS, STATE
from .test_replicas import in_front_of, proxy  # noqa: F401

HOSTILE = "<img src=x onerror=alert(1)>"


def region(page, name):
    return page.get_by_role("region", name=name)


def figure(page, name):
    return page.locator(f".figures dt:text-is('{name}') + dd")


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
    page.get_by_label("Search senders").fill("onerror")
    expect(region(page, "Senders").locator(".name")).to_have_text([HOSTILE])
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
    policy.ok("/transitions", [[n * 7919 % 1201, 0, 0, 0] for n in range(1200)])
    page.goto(f"{front.url}/#/policies/{policy.name}")
    hints = [
        "Every reward has been zero",
        "No episode has ever ended",
        "Nearly every state is new",
        "Nothing explores",
    ]
    expect(region(page, "Is anything wrong?").locator("li")).to_contain_text(hints)
    healthy = front.create()
    healthy.ok("/transitions", [[n % 5, n % 2, 1, 0, n % 9 == 0] for n in range(1200)])
    assert healthy.ok("/activity", method="GET")["hints"] == []


def test_behind_nginx_a_newcomer_signs_in_and_follows_the_page(page, serve, proxy):  # noqa: F811
    key = "an-admin-key-for-the-page"
    service = serve("--workers", 2, env={"QLOOP_ADMIN_KEY": key})
    url = proxy(in_front_of([service] * 3))
    page.goto(url)
    for attempt, shows in (("wrong", "not known"), (key, "No policies yet")):
        page.get_by_label("Admin key").fill(attempt)
        page.keyboard.press("Enter")
        expect(page.get_by_text(shows)).to_be_visible()

    def run_the_commands():
        for command in page.locator("pre", has_text="curl").all_inner_texts():
            shell = [needs("bash"), "-c", f"QLOOP_KEY={key}; {command} --fail"]
            subprocess.run(shell, check=True, capture_output=True)

    run_the_commands()
    page.get_by_role("link", name="enemy").click()
    expect(region(page, "What should I do?")).to_contain_text("Connect your game")
    run_the_commands()
    expect(figure(page, "Transitions")).to_have_text("1")

    folder = service.log_file.parent
    token = qloop("keys", "token", "ann", cwd=folder, env={"QLOOP_ADMIN_KEY": key}).stdout.strip()
    admin, ann = (Client(url, {"Authorization": f"Bearer {one}"}) for one in (key, token))
    admin.policy("enemy").ok("", {"learning": {"download": True}}, "PATCH")
    ann.policy("enemy").ok("/local", method="GET")
    expect(region(page, "Local players")).to_contain_text("player/ann")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()


def test_a_double_click_rolls_back_once(page, front):
    policy = table_with(front, {0: [1, 2]})
    policy.ok("/versions")
    policy.ok("/transitions", [[0, 1, -50, None, True]] * 5)
    page.goto(f"{front.url}/#/policies/{policy.name}")
    button = page.get_by_role("button", name="Roll back to version 2")
    button.hover()
    page.mouse.down()
    policy.ok("/transitions", [0, 1, -50, None, True])
    expect(figure(page, "Transitions")).to_have_text("8")  # a redraw in mid-click
    page.mouse.up()
    expect(page.get_by_role("button", name="Roll back to version 3")).to_be_visible()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("button", name="Save a version").press("Enter")
    expect(page.get_by_role("status")).to_have_text("Saved as version 4.")
    assert (policy.q(0), policy.describe()["events"][-1]["detail"][:9]) == ([1, 2], "version 2")


def test_a_sender_is_trusted_or_undone_with_one_button(page, front):
    policy = front.create()
    for name in ("ann", "bob", "cy", "di", "eve"):
        policy.post("/transitions", [[name, 0, 1, None, True]] * 5, headers={"Qloop-Sender": name})
    for name in ("eve", "di"):
        lies = [[name, 1, 100 if name == "eve" else -900, None, True]] * 300
        policy.post("/transitions", lies, headers={"Qloop-Sender": name})
    page.goto(f"{front.url}/#/policies/{policy.name}")
    wrong, advice = region(page, "Is anything wrong?"), region(page, "What should I do?")
    expect(wrong).to_contain_text("Everything from eve is set aside")
    expect(figure(page, "Recent return")).to_have_text("1")
    advice.get_by_role("button", name="Undo eve").click()
    expect(wrong).not_to_contain_text("eve")
    assert [policy.ok("/q", {"state": name})["known"] for name in ("eve", "ann")] == [False, True]
    advice.get_by_role("button", name="Trust di").press("Enter")
    expect(region(page, "Senders").locator("li", has_text="di")).to_contain_text("trusted")
    assert policy.q("di")[1] == -900


def test_a_held_change_of_rewards_is_accepted_with_one_button(page, front, trained):
    taxi = front.policy("flipped")
    taxi.ok("/versions", body=(trained / "taxi.json").read_bytes())
    crowd = Crowd(taxi, "Taxi-v4", 1)
    crowd.envs = [gymnasium.wrappers.TransformReward(env, lambda r: -r) for env in crowd.envs]
    until(lambda: crowd.play(500) or taxi.describe()["serving"]["rewards_changed"])
    page.goto(f"{front.url}/#/policies/flipped")
    expect(region(page, "Is anything wrong?")).to_contain_text("rewards have changed")
    page.get_by_role("button", name="Accept the change").click()
    expect(page.get_by_role("status")).to_contain_text("new rewards are accepted")
    assert not taxi.describe()["serving"]["rewards_changed"]


def test_named_fields_have_controls_and_rows_that_read_as_the_game_does(page, front):
    policy = front.create(actions=["hide", "shoot"], fields=FIELDS)
    policy.ok("", {"add_actions": ["flee"]}, "PATCH")
    policy.ok("/transitions", [[STATE, "flee", 88.6, None, True], [STATE, 1, 86.9, None, True]])
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{front.url}/#/policies/{policy.name}")
    card = region(page, "Try a state")
    page.get_by_role("button", name="hp: 0.4 to 0.6, ammo: 3, alert: yes, weapon: bow").click()
    expect(card).to_contain_text("It would play flee")
    shoot, flee = (card.locator(".bar").nth(at).bounding_box()["width"] for at in (1, 2))
    assert 0.95 < shoot / flee < 1
    card.get_by_label("flee is legal").uncheck()
    expect(card).to_contain_text("It would play shoot")
    card.get_by_label("weapon").select_option("sword")
    card.get_by_role("button", name="Show values").click()
    expect(card).to_contain_text("never learned")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_state_is_read_as_it_was_meant_also_on_a_policy_made_again(page, front):
    def shows(text, expected):
        page.get_by_label("State", exact=True).fill(text)
        page.keyboard.press("Enter")
        expect(region(page, "Try a state")).to_contain_text(expected)

    policy = front.policy(quote("100%"))
    policy.ok("", {"kind": "table", "actions": 40}, "PUT")
    policy.ok("/transitions", [[13, 38, 7, None, True], [[18, 6, 0], 2, 9, None, True]])
    page.goto(f"{front.url}/#/policies/100%")
    shows("13 ", "It would play 38")
    shows("18,6,0", "It would play 2.")
    page.get_by_label("Actions", exact=True).select_option("31 to 40 of 40")
    expect(region(page, "Table").locator("td.best")).to_have_text(["38", "7", "2"])
    policy.request("DELETE", "")
    policy.ok("", {"kind": "dqn", "actions": ["up", "down"], "state_size": 4}, "PUT")
    expect(page.get_by_text("network (dqn)")).to_be_visible()
    shows("1, 2, 3", "expected 4 numbers")
    shows("0 0.1 0.02 0", "Read as [0,0.1,0.02,0]")
    assert policy.ok("/activity", method="GET")["rejected"] == []


def test_every_example_of_the_docs_works_in_the_order_shown(page, front):
    page.goto(f"{front.url}/docs/")
    expect(page.get_by_text("Run from top to bottom")).to_be_visible()
    paths, statuses = front.request("GET", "/openapi.json").json()["paths"], {}
    shown = "all => all.map(one => one.innerText.replaceAll('\\u200b', '').split(/\\s+/, 2))"
    for method, path in page.locator(".opblock-summary").evaluate_all(shown):
        operation = paths[path][method.lower()]
        given = [*paths[path].get("parameters", []), *operation["parameters"]]
        given = {one["name"]: one["example"] for one in given if "example" in one}
        bodies = [None]
        if body := operation.get("requestBody"):
            bodies = [e["value"] for e in body["content"]["application/json"]["examples"].values()]
        address = path.format(name=given.pop("name", ""))
        replies = [front.request(method, address, body, headers=given) for body in bodies]
        statuses[operation["operationId"]] = max(reply.status for reply in replies)
        assert not [one.data for one in replies if b'"errors":["' in one.data]
    assert len(statuses) == sum(len(one.keys() - {"parameters"}) for one in paths.values())
    refused = {name: status for name, status in statuses.items() if status >= 400}
    assert refused == {"mint_token": 409, "accept_rewards": 409, "stream": 426}

    create = page.locator(".opblock").first
    create.locator(".opblock-summary-control").click()
    create.get_by_role("button", name="Execute").click()
    expect(create.locator(".live-responses-table .response .response-col_status")).to_have_text(
        "201"
    )
