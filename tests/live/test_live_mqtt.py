"""Against a mosquitto that each test starts on a free port of the loopback interface."""

import json
import select
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from links import PASSWORD
from numpy.testing import assert_allclose

from luxfix import InputError
from luxfix.demodulation import Demodulator
from luxfix.live import BrokerAccess, Engine, Publisher, Sampling, Source
from luxfix.live.brokers import Broker
from luxfix.tables import read_lamps

pytest.importorskip("paho.mqtt.client")


def test_a_fleet_sends_json_and_csv_and_gets_strict_json(room, broker, listen):
    engine = Engine(Source(f"{broker.url}/in/+/light"), room.locator, stall_s=60)
    heard = listen(engine)
    with broker.robot() as robot:
        robot.publish("in/old/light", json.dumps(room.cells(3, 2)), qos=1, retain=True).wait_for_publish()
        robot.publish("in/b/light", ",".join(room.names), qos=1, retain=True).wait_for_publish()
        with Publisher(engine, f"{broker.url}/out"), engine:
            heard.event("opened")
            for junk in b"\xff\0\1", b'{"L1": 1}', b"[1,", b"1,2\n3,4", b"x" * 2_000_000:
                robot.publish("in/broken/light", junk)
            robot.publish("in/a/light", json.dumps(room.cells(1, 2) | {"id": 7, "t": 1.5}, indent=2))
            fix = robot.heard("out/a/fix")
            assert (fix["ok"], fix["status"], fix["t"], len(fix["covariance"])) == (True, "ok", 1.5, 9)
            assert_allclose([fix["x"], fix["y"]], [1, 2], atol=0.03)
            robot.publish("in/b/light", room.line(2, 1))
            assert robot.heard("out/b/fix")["x"] == pytest.approx(2, abs=0.03)
            robot.publish("in/b/light", "0,0,0,0,0,0")
            dark = robot.heard("out/b/fix")
            assert (dark["ok"], dark["x"], dark["covariance"]) == (False, None, None)
            assert dark["reason"] == "no lamp is lit"
            health = robot.heard("out/health")
            assert health["lamps"]["L1"] == {"state": "unseen", "gain": None}
            assert set(engine.snapshot().updates) == {"a", "b"}
        assert robot.heard("out/a/fix")["stale"]
        assert robot.heard("out/online") is False


def test_an_id_field_names_the_receiver_and_cannot_reach_another_topic(room, broker, listen):
    engine = Engine(Source(f"{broker.url}/in"), room.locator)
    heard = listen(engine)
    with broker.robot() as robot, Publisher(engine, f"{broker.url}/out"), engine:
        heard.event("opened")
        robot.publish("in", json.dumps([room.cells(1, 2) | {"id": name} for name in (4, "a/#")]))
        assert robot.heard("out/4/fix")["receiver"] == "4"
        assert robot.heard("out/a%2F%23/fix")["receiver"] == "a/#"


def test_each_topics_raw_samples_are_demodulated_apart(room, broker, listen):
    sampling = Sampling(partial(Demodulator, read_lamps(room.lamps)), 2000, raw="float32")
    engine = Engine(Source(f"{broker.url}/in/+", sampling=sampling), room.locator, stall_s=60)
    heard, places = listen(engine), {"a": (1, 2), "b": (3, 1)}
    waves = np.sin(2 * np.pi * np.outer(np.arange(2000) / 2000, room.lamps["frequency_hz"]))
    with broker.robot() as robot, engine:
        heard.event("opened")
        for packet in np.split(waves, 4):
            for name, place in places.items():
                robot.publish(f"in/{name}", (100 + packet @ room.light(*place)).astype("<f4").tobytes())
        for update in heard.update(), heard.update():
            assert_allclose(update.fix.position[:2], places.pop(update.receiver), atol=0.03)


def test_a_broker_that_restarts(room, broker, listen):
    access = BrokerAccess(PASSWORD, broker.ca)
    engine = Engine(Source(f"{broker.tls_url}/in", access=access), room.locator, stall_s=60)
    heard = listen(engine)
    with Publisher(engine, f"{broker.tls_url}/out", access), engine:
        for x in 1, 3:
            heard.event("opened")
            with broker.robot() as robot:
                assert robot.heard("out/online") is True
                robot.publish("in", json.dumps(room.cells(x, 1)))
                while (fix := robot.heard("out/fix"))["stale"]:
                    pass
                assert fix["x"] == pytest.approx(x, abs=0.03)
            broker.stop()
            assert heard.update(stale=True).fix.reason == "the link is lost"
            broker.start()


def test_a_shared_subscription_still_tells_its_receivers_apart(room, room_model, broker, listen, run):
    engine = Engine(Source(f"{broker.url}/$share/group/hall/+/light"), room.locator)
    heard = listen(engine)
    with broker.robot() as robot, engine:
        heard.event("opened")
        for name in "ab":
            robot.publish(f"hall/{name}/light", json.dumps(room.cells(1, 2)))
            assert heard.update().receiver == name
    looped = run("locate", room_model, f"{broker.url}/$share/group/#", "--publish", f"{broker.url}/out")
    assert "come back" in looped.err


def relay(near, far):
    """Pass bytes both ways until the near end is shut. The far end is never told, as when a radio fades."""
    with suppress(OSError):
        while data := (ready := select.select([near, far], [], [])[0][0]).recv(4096):
            (far if ready is near else near).sendall(data)


def test_online_is_true_after_a_dropped_link_and_after_an_old_will(room, broker):
    links = []

    def connect():
        links.append((door.accept()[0], socket.create_connection(("127.0.0.1", broker.port), 60)))
        threading.Thread(target=relay, args=links[-1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as door, broker.robot() as robot:
        threading.Thread(target=lambda: [connect(), connect()], daemon=True).start()
        with Publisher(Engine(Source(room.walk())), f"mqtt://127.0.0.1:{door.getsockname()[1]}/out"):
            assert robot.heard("out/online") is True
            links[0][0].shutdown(socket.SHUT_RDWR)
            # The broker ends the old session, with its will, before it lets the new one speak.
            assert [robot.heard("out/online") for _ in range(2)] == [False, True]
            robot.publish("out/online", "false", retain=True)  # the will of a luxfix that was killed
            assert [robot.heard("out/online") for _ in range(2)] == [False, True]
        assert robot.heard("out/online") is False
    for near, far in links:
        near.close()
        far.close()


def test_an_authority_without_a_key_usage_is_trusted_on_any_python(room, broker, listen, monkeypatch):
    def strict_context(usual=ssl.create_default_context, **options):  # as from Python 3.13 on
        context = usual(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    engine = Engine(Source(f"{broker.tls_url}/in", access=BrokerAccess(PASSWORD, broker.ca)))
    heard = listen(engine)
    with engine:
        assert heard.first(lambda event: True).kind == "opened"


def test_faults_of_a_login_are_named(room_model, broker, run, monkeypatch):
    def error(url, *options):
        outcome = run("locate", room_model, f"{url}/in", *options)
        assert outcome.code == 2
        assert "horse" not in outcome.err
        return outcome.err

    monkeypatch.setenv("LUXFIX_MQTT_PASSWORD", "wrong horse")
    trusting = "--mqtt-ca", broker.ca
    assert "--mqtt-ca" in error(broker.tls_url)
    other_name = error(broker.tls_url.replace("127.0.0.1", "localhost"), *trusting)
    assert "not trusted" in other_name and "--mqtt-ca" not in other_name
    assert "refuses the login" in error(broker.tls_url, *trusting)
    assert "mqtts://" in error(broker.tls_url.replace("mqtts", "mqtt"))
    for password in "horse", "ho/horse", "a@horse":
        assert "password" in error(broker.tls_url.replace("robot", f"robot:{password}"))
    assert "come back" in run("locate", room_model, f"{broker.url}/#", "--publish", f"{broker.url}/out").err
    broker.stop()
    assert "Cannot reach" in error(broker.url)


def test_a_password_crosses_no_network_in_the_clear():
    remote = Broker.parse("mqtt://robot@broker.invalid/in")  # which only parses
    with pytest.raises(InputError, match="unencrypted"):
        remote.password_from(BrokerAccess(PASSWORD))
    assert remote.password_from(BrokerAccess(PASSWORD, cleartext=True)) == PASSWORD
    assert PASSWORD not in repr(Source("-", access=BrokerAccess(PASSWORD)))


@pytest.mark.slow
def test_locate_headless_with_odometry_on_a_topic(room, room_model, broker, tmp_path):
    (tmp_path / "password").write_text(PASSWORD + "\r\n")
    command = [sys.executable, "-m", "luxfix", "locate", room_model, f"{broker.tls_url}/in/+/light"]
    command += ["--odometry", f"{broker.tls_url}/in/+/wheels", "--publish", f"{broker.tls_url}/out"]
    command += ["--mqtt-ca", broker.ca, "--mqtt-password-file", tmp_path / "password"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    interruptible = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with broker.robot() as robot, subprocess.Popen(command, **pipes, **interruptible) as process:
        try:
            assert all("Listening" in process.stderr.readline() for _ in range(2))
            for row in room.walk().to_dict("records"):
                robot.publish("in/a/wheels", json.dumps({"t": row["t"], "distance": 0.05, "turn_deg": 0}))
                time.sleep(0.03)
                robot.publish("in/a/light", json.dumps(row))
                fix = robot.heard("out/a/fix")
            assert fix["heading_deg"] == pytest.approx(36.9, abs=5)
            assert robot.heard("out/a/fix")["reason"] == "the readings have stalled"
            lines = [process.stdout.readline() for _ in range(32)]  # a row is published before it is printed
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=30)
        finally:
            process.kill()
        assert robot.heard("out/online") is False
    assert process.returncode == 130
    assert lines[0].startswith("receiver,t,x,y,z,radius95,status,heading_deg")
    assert lines[31].startswith("a,,,,,,no_fix")
