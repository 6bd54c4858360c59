"""The least that a watcher of nodes can do: `python bare_watch.py KUBECONFIG VERSION EVENTS`.

It uses the operator's client library but none of its code, and prints the CPU seconds it needed.
"""

import json
import sys
import time
from itertools import islice
from typing import Any

from kubernetes import config


def main(kubeconfig: str, version: str, events: str) -> None:
    client: Any = config.new_client_from_config(kubeconfig)  # type: ignore[no-untyped-call]
    method, url, headers = client.param_serialize(
        "GET",
        "/api/v1/nodes",
        query_params=[("watch", "true"), ("resourceVersion", version)],
        header_params={"Accept": "application/json"},
        auth_settings=["BearerToken"],
    )[:3]
    reply = client.call_api(method, url, headers, None, None, (10, 60)).response
    print("watching", flush=True)
    started = time.process_time()
    seen = sum(json.loads(line)["type"] == "MODIFIED" for line in islice(reply, int(events)))
    if seen != int(events):
        sys.exit(f"The watch ended after {seen} of {events} events.")
    print(time.process_time() - started, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
