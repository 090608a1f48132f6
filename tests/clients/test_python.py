"""The Python client's own connection: through a proxy with TLS, and when a wait is broken off."""

import signal
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from qloop import Client

from ..conftest import needs
from ..services import until
from .driving import logged, rewards


class Proxy(BaseHTTPRequestHandler):
    """It serves under /games, and ends each reply in the way that its server's `style` names."""

    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        assert self.path.startswith("/games/")
        data = server.service.request("POST", self.path.removeprefix("/games"), body=body).data
        server.requests += 1
        framing = f"Content-Length: {len(data)}"
        if server.style == "chunks":
            framing = "Transfer-Encoding: chunked"
            data = b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data)
        elif server.style == "closing":
            framing, self.close_connection = "Connection: close", True
        self.wfile.write(
            f"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n{framing}\r\n\r\n".encode()
        )
        self.wfile.write(data[:10])
        server.flowing.wait()
        self.wfile.write(data[10:])


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    file = tmp_path_factory.mktemp("tls") / "localhost.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", file]
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    command = [needs("openssl"), "req", "-x509", *key, *names, "-out", file]
    subprocess.run(command, check=True, capture_output=True)
    return file


@pytest.fixture
def proxy(front, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate)
    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.service, server.style, server.requests = front, "length", 0
        server.url, server.flowing = (
            f"https://localhost:{server.server_port}/games/",
            threading.Event(),
        )
        server.flowing.set()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("style", ["length", "chunks", "closing"])
def test_it_plays_through_a_proxy(front, proxy, style):
    name, proxy.style = front.create().name, style
    with Client(name, proxy.url, deadline=10) as client:
        client.begin(0)
        for reward in range(3):
            client.step(reward, 0)
    assert (client.fallbacks, proxy.requests, rewards(front, name)) == (0, 4, [0, 1, 2])


def test_nothing_is_sent_under_a_certificate_for_another_name(front, proxy):
    with Client(front.create().name, proxy.url.replace("localhost", "127.0.0.1")) as client:
        client.begin(0)
    assert (client.fallbacks, proxy.requests) == (1, 0)


def test_a_reply_that_is_half_there_at_the_deadline_is_finished_behind_the_game(front, proxy):
    name = front.create().name
    with Client(name, proxy.url, deadline=10) as client:
        client.begin(0)
        proxy.flowing.clear()
        client.deadline = 0.2
        assert (client.step(1, 0, [1, 0]), client.fallbacks) == (0, 1)
        proxy.flowing.set()
        client.deadline = 10
        assert (client.step(2, 0, [0, 1]), client.fallbacks) == (1, 1)
    assert (proxy.requests, rewards(front, name)) == (3, [1, 2])


def test_a_connection_that_was_closed_while_idle_costs_no_fallback(front, relay):
    with Client(front.create().name, relay.url, deadline=10) as client:
        client.begin(0)
        relay.cut()
        relay.restore()
        client.step(1, 0)
    assert (client.fallbacks, len(relay.connections)) == (0, 2)


def test_ctrl_c_while_waiting_loses_no_step(front, relay):
    name, main = front.create().name, threading.get_ident()

    def interrupt():
        time.sleep(0.3)  # nothing shows that the call has begun to wait
        signal.pthread_kill(main, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with Client(name, relay.url, deadline=10) as client:
        client.begin(0)
        relay.stall()
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            client.step(1, 0)
        signal.signal(signal.SIGUSR1, before)
        relay.restore()
        until(lambda: logged(front, name))
        client.step(2, 0)
    assert (client.fallbacks, rewards(front, name)) == (0, [1, 2])
