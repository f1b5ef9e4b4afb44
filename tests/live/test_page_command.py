"""`luxfix serve` and `luxfix demo --live`, as a user starts and stops them."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager

import browser
import numpy as np
import pandas as pd
import pytest
from served import SCENE, Client, eventually, fifo, lanes, readings, running, twin

import luxfix
from luxfix.live import Engine, Source
from luxfix.live.web.demo import Demo, lap
from luxfix.live.web.ordinary_demo import ordinary_dashboard


@contextmanager
def started(folder, *arguments):
    command = [sys.executable, "-m", "luxfix", *arguments, "--port", "0"]
    options = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    if os.name == "posix":  # a shell's background job, as the tests may be, hands down an ignored Ctrl-C
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, cwd=folder, encoding="utf-8", **options) as process:
        try:
            link = re.fullmatch(r"The page is at http://127\.0\.0\.1:(\d+)/(.*)\n", process.stdout.readline())
            yield process, Client(int(link[1]), link[2])
        finally:
            process.kill()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_recorded_rows_outlast_the_server_and_ctrl_c_says_nothing(tmp_path, stop):
    drive = readings(lanes())
    with started(tmp_path, "serve", "-", "--stall", "600") as (process, client):
        print(drive.head(1).to_csv(index=False), end="", file=process.stdin, flush=True)
        client.until(lambda state: state["receivers"])
        client.command("record", receiver="")
        print(drive.to_csv(index=False, header=False), end="", file=process.stdin, flush=True)
        client.until(lambda state: state["drives"] and state["drives"][0]["rows"] == len(drive))
        with socket.create_connection(("127.0.0.1", client.port)) as dead:
            dead.sendall(b"GET / HT")
            process.send_signal(signal.Signals[stop])
            code = process.wait(60)
        assert (code, process.stderr.read()) == (130 if stop == "SIGINT" else -9, "")
    saved = luxfix.read_survey(tmp_path / "luxfix-live" / "drive-1.csv", SCENE.lamp_names, unlabelled=True)
    assert saved.readings == pytest.approx(drive[list(saved.lamp_names)].to_numpy(), rel=1e-12)


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
def test_serve_starts_from_what_was_learned_and_keeps_more_at_ctrl_c(tmp_path, room, room_model):
    walk, tracker = room.walk(60).drop(columns="t"), luxfix.Tracker(room.locator)
    tracker.locate(worn := 0.6 * walk.eval("L2 = 0.8 * L2"))
    (tmp_path / "fleet.json").write_text(json.dumps({"old": tracker.learned.model_dump()}))
    rows = pd.concat([worn[:1].assign(receiver="old"), (1.5 * walk).assign(receiver="new")])
    with started(tmp_path, "serve", room_model, "-", "--learned", "fleet.json") as (process, client):
        print(rows.to_csv(index=False), end="", file=process.stdin, flush=True)
        _, old = client.until(lambda state: state["cursor"] >= len(rows))["receivers"]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    restored, afresh = (luxfix.Tracker(room.locator, learned=own) for own in (tracker.learned, None))
    assert old["radius"] == pytest.approx(restored.locate(worn[:1]).radius95[0], abs=1e-3)
    assert old["radius"] != pytest.approx(afresh.locate(worn[:1]).radius95[0], abs=1e-3)
    saved = json.loads((tmp_path / "fleet.json").read_text())
    assert [saved[name]["gain"] for name in ("old", "new")] == pytest.approx([0.6, 1.5], rel=0.05)


@pytest.mark.slow
def test_a_fleet_on_a_broker_is_served_recorded_and_published(tmp_path, room, room_model, broker):
    arguments = room_model, f"{broker.url}/hall/+/light", "--publish", f"{broker.url}/out", "--stall", "600"
    with started(tmp_path, "serve", *arguments) as (_, client):
        client.until(lambda state: state["messages"])
        with broker.robot() as robot:
            for name, x in ("a", 1), ("b", 3):
                robot.publish(f"hall/{name}/light", json.dumps(room.cells(x, 2)))
                assert robot.heard(f"out/{name}/fix")["x"] == pytest.approx(x, abs=0.03)
            fleet = client.until(lambda state: len(state["receivers"]) == 2)["receivers"]
            assert [receiver["position"][0] for receiver in fleet] == pytest.approx([1, 3], abs=0.03)
            assert client.command("record", receiver="b").status == 204
            for name in "abab":
                robot.publish(f"hall/{name}/light", json.dumps(room.cells(2, 2)))
            client.until(lambda state: state["drives"] and state["drives"][0]["rows"] == 2)
        broker.stop()
        client.until(lambda state: state["source"]["state"] == "lost" and state["receivers"][1]["stale"])
        broker.start()
        client.until(lambda state: sum("Listening" in said["text"] for said in state["messages"]) == 2)
        with broker.robot() as robot:
            robot.publish("hall/b/light", json.dumps(room.cells(2, 1)))
            state = client.until(
                lambda state: state["drives"][0]["rows"] == 3 and state["source"]["state"] == "live"
            )
        assert [receiver["stale"] for receiver in state["receivers"]] == [True, False]


@pytest.mark.slow
def test_a_recording_outlasts_a_pulled_cable_and_no_point_is_marked_meanwhile(tmp_path, room, cable):
    def send(count):
        cable.send(f"t,distance,turn_deg,{','.join(room.names)}\n" + room.line(1, 2, 0, 0.1, 0) * count)

    def rows(count):
        return lambda state: state["drives"] and state["drives"][0]["rows"] == count

    with started(tmp_path, "serve", cable.name, "--stall", "600") as (_, client):
        client.until(lambda state: state["messages"])
        send(1)
        client.until(lambda state: state["receivers"])
        client.command("record", receiver="")
        send(3)
        client.until(rows(3))
        cable.pull()
        client.until(lambda state: state["source"]["state"] == "lost" and state["receivers"][0]["stale"])
        refusal = client.command("mark", x=1, y=2)
        assert refusal.status == 409 and "silent" in refusal.text
        cable.plug()
        client.until(lambda state: "is back" in state["messages"][0]["text"])
        send(2)
        assert client.until(rows(5))["recording"]
    saved = pd.read_csv(tmp_path / "luxfix-live" / "drive-1.csv")
    assert saved["x"].isna().all() and saved["distance"].isna().tolist() == [False] * 3 + [True, False]


@pytest.mark.slow
@pytest.mark.skipif(bool(browser.missing()), reason=f"{browser.missing()}")
def test_the_printed_link_with_its_token_watches_records_and_downloads(tmp_path, room, monkeypatch):
    monkeypatch.setenv("LUXFIX_TOKEN", "a-token/of+the&user's")
    with started(tmp_path, "serve", fifo(tmp_path / "pipe")) as (_, client), browser.chromium() as driver:
        assert client.request("/").status == client.command("stop").status == 401
        driver.get(f"{client.origin}/{client.query}")

        def shown(selector):
            return eventually(lambda: driver.find_elements("css selector", selector))[0]

        # Each of these is a writer of its own, and the page resumes after it has gone.
        (tmp_path / "pipe").write_text(room.walk(1).to_csv(index=False))
        eventually(lambda: shown("#source-state").text == "lost")
        with (tmp_path / "pipe").open("w", buffering=1) as writer:

            def records():
                writer.write(room.walk(1).to_csv(index=False))
                driver.execute_script("document.getElementById('record').click()")
                return driver.find_elements("css selector", "#drives a")

            download = eventually(records)[0].get_attribute("href").removeprefix(client.origin)
        assert client.request(download).text.startswith("t,x,y,clipped,L1,")
        assert client.request(download.partition("?")[0]).status == 401


def test_a_port_in_use_is_one_error(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for outcome in (run("serve", "-", "--port", port), run("demo", "--live", "--port", port)):
            assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
            assert f"Port {port} is in use" in outcome.err


def test_without_the_extra_it_says_how_to_install_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    for outcome in (run("serve", "-"), run("demo", "--live")):
        assert outcome.code == 2 and 'pip install ".[live]"' in outcome.err


def test_a_source_that_fails_before_any_reading_is_one_error(run, tmp_path):
    twin().save("site.lfx")
    Engine(Source("-"), twin())  # compiles, which `serve` would announce
    (tmp_path / "other.csv").write_text("A,B\n1,2\n")
    for arguments, cause in [
        (["absent.csv"], "absent.csv"),
        (["site.lfx", "other.csv"], "L2"),
        (["site.lfx"], "a model and then one source"),
        (["other.csv", "-o", "site.lfx"], "is a file"),
        (["site.lfx", "-", "--learned", "absent/cart.json"], "no folder absent"),
        (["site.lfx", "-", "--learned", "other.csv"], "not what a receiver has learned"),
        (["other.csv", "--floor-plan", "absent.yaml"], "absent.yaml"),
        (["other.csv", "--floor-plan", "plan.png", "--origin", "1;2"], "--origin is '1;2'"),
    ]:
        outcome = run("serve", *arguments, "--port", 0)
        assert (outcome.code, outcome.err.count("\n")) == (2, 1) and cause in outcome.err
    with pytest.raises(luxfix.InputError, match="L2"):
        luxfix.serve("site.lfx", "other.csv", port=0)


@pytest.mark.slow
def test_the_demo_of_ordinary_lamps_searches_and_then_tracks_on_its_map_of_light(tmp_path):
    dashboard = ordinary_dashboard(tmp_path)
    with closing(dashboard), running(dashboard) as server:
        dashboard.start()
        client = Client(server.port)
        first = client.until(lambda state: state["receivers"])
        assert first["receivers"][0]["status"] == "degraded" and first["site"]["floor"]["light"]
        client.until(lambda state: state["receivers"][0]["status"] == "ok")


@pytest.mark.slow
def test_the_demo_goes_from_nothing_to_a_tracked_cart_and_finds_its_dim_lamp(tmp_path):
    with Demo(tmp_path, speed=4) as demo, running(demo.dashboard) as server:
        demo.start()
        client = Client(server.port)
        first = client.until(lambda state: state["receivers"] and "position" in state["receivers"][0])
        assert first["site"]["model"]["name"] == "the drawing"
        calibration = eventually(lambda: demo.dashboard.calibration, 600)
        calibration.wait(600)
        assert calibration.state == "done", calibration.message
        client.until(lambda state: state["site"]["model"]["name"] == "site-1.lfx")
        state = client.until(lambda state: any(lamp["state"] == "dim" for lamp in state["health"]))
    assert [lamp["name"] for lamp in state["health"] if lamp["state"] != "ok"] == ["L6"]
    assert not state["spectrum"]["clipped"] and state["messages"][0]["text"].startswith("L6 is dim")
    assert len(state["messages"]) == 1
    trail = np.array([point[:2] for point in state["receivers"][0]["trail"] if point])
    assert np.median(np.linalg.norm(trail[:, None] - lap()[:, :2], axis=2).min(axis=1)) < 0.1
