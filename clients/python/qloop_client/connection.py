"""One kept-alive HTTP connection, on which a wait for a response can be broken off and resumed."""

import os
import socket
import ssl
import time
from functools import cached_property
from urllib.parse import quote, urlsplit

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

# For connecting, and for each send or read.
_SILENT_SECONDS = 10


class Response:
    """The parser calls its `on_` methods."""

    def __init__(self) -> None:
        self.status, self.headers, self.body = 0, dict[bytes, bytes](), bytearray()
        self.is_complete = self.keeps_alive = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.status, self.keeps_alive = (
            self.parser.get_status_code(),
            self.parser.should_keep_alive(),
        )

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        self.is_complete = self.status >= 200

    @cached_property
    def parser(self) -> HttpResponseParser:
        return HttpResponseParser(self)


class Connection:
    """For one thread at a time."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError(
                f"expected a name, and then a URL such as http://localhost:8000, got {url!r}"
            )
        self._is_tls, self._host = parts.scheme == "https", parts.hostname
        self._port = parts.port or (443 if self._is_tls else 80)
        self._prefix = quote(parts.path.rstrip("/"), safe="/%:@~!$&'()*+,;=")
        self._authority = parts.netloc.rpartition("@")[2].encode("idna").decode()
        self._socket: socket.socket | None = None
        self._process = os.getpid()
        # The request that awaits its response, and as much of that as has come.
        self._sent, self._response = b"", Response()

    def request(self, method: str, path: str, headers: str, body: bytes) -> bytes:
        head = (
            f"{method} {self._prefix}{path} HTTP/1.1\r\nHost: {self._authority}\r\n{headers}"
            f"User-Agent: qloop-client\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        return head.encode() + body

    def exchange(self, request: bytes) -> Response:
        """If that very request is under way, this only waits on for its response."""
        try:
            if request != self._sent:
                self._send(self._idle_socket() or self._connect(), request, _SILENT_SECONDS)
            while not self._receive(_SILENT_SECONDS):
                pass
        except BaseException:
            self.close()
            raise
        return self._response

    def exchange_by(self, request: bytes, until: float) -> Response | None:
        """None if that is left for `exchange` to do or to finish, as all connecting is."""
        # A forked child shares its parent's socket.
        may_try = self._process == os.getpid() and time.monotonic() < until
        if not (may_try and (opened := self._idle_socket())):
            return None
        try:
            self._send(opened, request, _left(until))
            while not self._receive(_left(until)):
                pass
        except BaseException as error:
            if not (isinstance(error, TimeoutError) and self._sent):
                self.close()
            if isinstance(error, OSError):
                return None
            raise
        return self._response

    def close(self) -> None:
        opened, self._socket, self._sent = self._socket, None, b""
        if opened:
            opened.close()

    def _idle_socket(self) -> socket.socket | None:
        """One with anything to read has been closed by the other side, or is out of step."""
        if (opened := self._socket) and not self._sent:
            try:
                opened.setblocking(False)
                opened.recv(1)
            except (BlockingIOError, ssl.SSLWantReadError):
                return opened
            except OSError:
                pass
        self.close()
        return None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _connect(self) -> socket.socket:
        self._socket = socket.create_connection((self._host, self._port), _SILENT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if self._is_tls:
            self._socket = self._tls.wrap_socket(self._socket, server_hostname=self._host)
        return self._socket

    def _send(self, opened: socket.socket, request: bytes, seconds: float) -> None:
        opened.settimeout(seconds)
        # In pieces, since the timeout is for a whole call and a slow line is not a silent one.
        for start in range(0, len(request), 2**16):
            opened.sendall(request[start : start + 2**16])
        self._sent, self._response = request, Response()

    def _receive(self, seconds: float) -> bool:
        """Reads once, and gives whether the response is then whole."""
        if not (opened := self._socket):
            raise ConnectionError("the client was closed")
        response = self._response
        opened.settimeout(seconds)
        if data := opened.recv(2**16):
            try:
                response.parser.feed_data(data)
            except (HttpParserError, HttpParserUpgrade) as error:
                raise ConnectionError(f"the reply is not HTTP: {error}") from None
            if not response.is_complete:
                return False
        elif response.status < 200 or response.keeps_alive:  # or else its body ends here
            raise ConnectionError("the connection was closed")
        del response.parser  # they refer to each other
        self._sent = b""
        if not response.keeps_alive:
            self.close()
        return True


def _left(until: float) -> float:
    if (seconds := until - time.monotonic()) <= 0:
        raise TimeoutError
    return min(seconds, _SILENT_SECONDS)
