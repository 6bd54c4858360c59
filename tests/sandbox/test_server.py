"""The simulator's HTTP transport."""

import json
import ssl
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection

import pytest

from robotlb.sandbox.certificates import issue_certificate
from robotlb.sandbox.hetzner import CloudServer, Fault
from robotlb.sandbox.waiting import settled, until


@pytest.fixture
def server(cloud):
    with CloudServer(cloud) as server:
        yield server


@pytest.fixture
def connection(server):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=5)) as connection:
        yield connection


def send(connection, cloud, method="GET", path="/v1/locations", body=None):
    connection.request(method, path, body, {"Authorization": f"Bearer {cloud.token}"})


def receive(connection):
    response = connection.getresponse()
    return response.status, response.read()


def test_one_connection_serves_good_and_bad_requests(cloud, connection, web):
    cloud.quirks.delete_returns_action = False
    send(connection, cloud, "DELETE", f"/v1/load_balancers/{web['id']}")
    first = connection.sock
    assert receive(connection) == (204, b"")
    send(connection, cloud, "POST", "/v1/load_balancers", b"{broken")
    assert json.loads(receive(connection)[1])["error"]["code"] == "json_error"
    send(connection, cloud, path="/locations")
    assert receive(connection)[0] == 404
    assert connection.sock is first


def test_html_and_dropped_connections(cloud, connection):
    cloud.inject(Fault(status=502, raw_body=b"<html>Bad Gateway</html>"))
    cloud.inject(Fault(drop=True))
    send(connection, cloud)
    assert receive(connection) == (502, b"<html>Bad Gateway</html>")
    send(connection, cloud)
    with pytest.raises(ConnectionError):
        receive(connection)


def test_a_stop_ends_a_hanging_request_and_a_start_reuses_the_port(cloud, server, connection):
    cloud.inject(Fault(delay=3600))
    send(connection, cloud)
    until(lambda: cloud.requests, "the request to be logged")
    server.stop()
    with pytest.raises(ConnectionError):
        receive(connection)
    server.start()
    send(connection, cloud)
    assert receive(connection)[0] == 200


def test_tls_survives_a_client_that_distrusts_it(cloud, tmp_path, capfd):
    files = issue_certificate(tmp_path)
    trusting = ssl.create_default_context(cafile=files.ca_file)
    trusting.verify_flags |= ssl.VERIFY_X509_STRICT
    with CloudServer(cloud, tls=files.server_context()) as server:
        with pytest.raises(ssl.SSLCertVerificationError):
            send(HTTPSConnection("127.0.0.1", server.port, timeout=5), cloud)
        with closing(HTTPSConnection("127.0.0.1", server.port, context=trusting)) as connection:
            send(connection, cloud)
            assert receive(connection)[0] == 200
    assert capfd.readouterr().err == ""


def test_a_wait_that_times_out_says_what_for(api, cloud):
    api.get("/locations")
    with pytest.raises(TimeoutError, match=r"without a Hetzner request.*list_locations \(200\)"):
        settled(cloud, quiet=5, timeout=0.05)
