from tests.e2e.conftest import cloud, cluster, control_plane, nodes, sandbox  # noqa: F401
