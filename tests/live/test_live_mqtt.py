"""Against a mosquitto that each test starts on a free port of the loopback interface."""

import getpass
import json
import queue
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from luxfix import InputError
from luxfix.demodulation import Demodulator
from luxfix.live import BrokerAccess, Engine, Publisher, Sampling, Source
from luxfix.live.brokers import Broker
from luxfix.tables import read_lamps

mqtt = pytest.importorskip("paho.mqtt.client")
MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
PASSWORD = "correct horse"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Mosquitto:
    """Open to all on one port, and with TLS and a password on another."""

    def __init__(self, folder):
        self.port, self.tls_port, self.ca = free_port(), free_port(), folder / "certificate.pem"
        self.url, self.tls_url = f"mqtt://127.0.0.1:{self.port}", f"mqtts://robot@127.0.0.1:{self.tls_port}"
        self.configuration = folder / "mosquitto.conf"
        self.configuration.write_text(
            f"user {getpass.getuser()}\nper_listener_settings true\n"
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n"
            f"listener {self.tls_port} 127.0.0.1\npassword_file {folder}/passwords\n"
            f"certfile {self.ca}\nkeyfile {folder}/key.pem\n"
        )
        self.start()

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.configuration], stderr=subprocess.DEVNULL)
        for _ in range(500):
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.tls_port)):
                return
            time.sleep(0.02)
        raise AssertionError("mosquitto did not start")

    def stop(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def robot(self):
        """A client whose `heard(topic)` is the next message there, which must be strict JSON."""
        client, messages, ready = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2), queue.Queue(), queue.Queue()
        client.on_message = lambda _client, _data, message: messages.put(message)
        client.on_subscribe = lambda *_: ready.put(True)
        client.connect("127.0.0.1", self.port)
        client.subscribe("out/#")
        client.loop_start()
        ready.get(timeout=30)

        def heard(topic, patience_s=60):
            deadline = time.monotonic() + patience_s
            while (message := messages.get(timeout=max(deadline - time.monotonic(), 0))).topic != topic:
                pass
            return json.loads(message.payload, parse_constant=pytest.fail)

        client.heard = heard
        try:
            yield client
        finally:
            client.disconnect()
            client.loop_stop()


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    if not (MOSQUITTO and shutil.which("openssl")):
        pytest.skip("needs the programs mosquitto and openssl")
    folder = tmp_path_factory.mktemp("broker")
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem"
    certify += " -out certificate.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    for command in certify.split(), ["mosquitto_passwd", "-c", "-b", "passwords", "robot", PASSWORD]:
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def broker(secrets):
    broker = Mosquitto(secrets)
    yield broker
    broker.stop()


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


def test_faults_of_a_login_are_named(room_model, broker, run, monkeypatch):
    def error(url, *options):
        outcome = run("locate", room_model, f"{url}/in", *options)
        assert outcome.code == 2
        assert "horse" not in outcome.err
        return outcome.err

    monkeypatch.setenv("LUXFIX_MQTT_PASSWORD", "wrong horse")
    trusting = "--mqtt-ca", broker.ca
    assert "not trusted" in error(broker.tls_url)
    assert "not trusted" in error(broker.tls_url.replace("127.0.0.1", "localhost"), *trusting)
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
            process.send_signal(signal.SIGINT)
            lines = process.communicate(timeout=30)[0].splitlines()
        finally:
            process.kill()
        assert robot.heard("out/online") is False
    assert process.returncode == 130
    assert lines[0].startswith("receiver,t,x,y,z,radius95,status,heading_deg")
    assert lines[31].startswith("a,,,,,,no_fix")
