"""A way to a shared service that one test can slow, stall, cut and listen to."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, service):
        self.delay = 0
        # All that clients have sent, and the connections that they sent it on.
        self.sent, self.connections = bytearray(), []
        self._port, self._is_cut, self._flowing = service.port, False, threading.Event()
        self._flowing.set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        """As a suspended service: what is sent meanwhile arrives late."""
        self._flowing.clear()

    def cut(self):
        self._is_cut = True
        for connection in self.connections:
            _hang_up(connection)

    def restore(self):
        self._is_cut = False
        self._flowing.set()

    def close(self):
        self.cut()
        self._flowing.set()
        _hang_up(self._listener)

    def _accept(self):
        with suppress(OSError), self._listener:
            while near := self._listener.accept()[0]:
                if self._is_cut:
                    near.close()
                    continue
                self.connections.append(near)
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with near, socket.create_connection(("127.0.0.1", self._port)) as far:
            threading.Thread(target=self._pass_on, args=[far, near, False], daemon=True).start()
            self._pass_on(near, far, True)

    def _pass_on(self, source, target, is_request):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            while data := source.recv(2**16):
                self._flowing.wait()
                if is_request:
                    self.sent += data
                else:
                    time.sleep(self.delay)
                target.sendall(data)
        _hang_up(target)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
