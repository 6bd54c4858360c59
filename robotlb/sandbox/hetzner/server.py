"""The simulator over HTTP, on loopback."""

import json
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl

from robotlb.sandbox.hetzner.cloud import Cloud
from robotlb.sandbox.hetzner.messages import Reply

_PHRASES = {status.value: status.phrase for status in HTTPStatus}


class CloudServer:
    """Serves a Cloud. After a stop it can be started again, on the same port."""

    def __init__(self, cloud: Cloud, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        self.cloud = cloud
        self.port = port
        self._tls = tls
        self._listener: _Listener | None = None

    @property
    def endpoint(self) -> str:
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/v1"

    def start(self) -> Self:
        if self._listener is None:
            listener = _Listener(self.cloud, self.port, self._tls)
            self.port = listener.server_address[1]
            listener.thread.start()
            self._listener = listener
        return self

    def stop(self) -> None:
        """Close the port and every connection, including those of hanging requests."""
        listener, self._listener = self._listener, None
        if listener is not None:
            listener.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()


class _Listener(socketserver.TCPServer):
    allow_reuse_address = True
    request_queue_size = 128

    def __init__(self, cloud: Cloud, port: int, tls: ssl.SSLContext | None) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.cloud = cloud
        self.closing = threading.Event()
        self.thread = threading.Thread(
            target=self.serve_forever, args=(0.05,), name="cloud-server", daemon=True
        )
        self._tls = tls
        self._connections: dict[socket.socket, threading.Thread] = {}

    def process_request(self, request: Any, client_address: Any) -> None:
        if self._tls:
            # The handshake waits for the client, so it is left to the connection's own thread.
            request = self._tls.wrap_socket(
                request, server_side=True, do_handshake_on_connect=False
            )
        thread = threading.Thread(
            target=self._serve, args=(request, client_address), name="cloud-connection", daemon=True
        )
        self._connections[request] = thread
        thread.start()

    def _serve(self, connection: socket.socket, client_address: Any) -> None:
        try:
            # Clients that time out, are killed or distrust the certificate are all expected.
            with connection, suppress(OSError):
                self.finish_request(connection, client_address)
        finally:
            del self._connections[connection]

    def close(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()
        for connection, thread in self._connections.copy().items():
            with suppress(OSError):
                # SSLSocket.shutdown would drop the TLS state under the thread that is reading.
                socket.socket.shutdown(connection, socket.SHUT_RDWR)
            thread.join()
        self.thread.join()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Listener

    def _answer(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal():
            self.send_error(HTTPStatus.BAD_REQUEST, "Bad Content-Length")
            return
        content = self.rfile.read(int(length))
        if len(content) < int(length):
            self.close_connection = True
            return
        path, _, query = self.path.partition("?")
        reply = self.server.cloud.handle(
            self.command,
            # Without the version, the path must match no route.
            path.removeprefix("/v1") if path.startswith("/v1/") else f"/..{path}",
            parse_qsl(query, keep_blank_values=True),
            _decode(content),
            self.headers.get("Authorization", "").removeprefix("Bearer "),
        )
        if self.server.closing.wait(min(reply.delay, threading.TIMEOUT_MAX)) or reply.drop:
            self.close_connection = True
        else:
            self.wfile.write(_encode(reply))

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: `Cloud.requests` is the log."""


def _decode(content: bytes) -> object:
    try:
        return json.loads(content) if content else None
    except ValueError:
        return content


def _encode(reply: Reply) -> bytes:
    body = json.dumps(reply.body).encode() if isinstance(reply.body, dict) else reply.body or b""
    headers = dict(reply.headers)
    if body:
        headers.setdefault("Content-Type", "application/json")
    if reply.status != HTTPStatus.NO_CONTENT:
        headers["Content-Length"] = str(len(body))
    lines = [f"HTTP/1.1 {reply.status} {_PHRASES.get(reply.status, 'Unknown')}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + body
