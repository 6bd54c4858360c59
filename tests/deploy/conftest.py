import pytest

from robotlb.sandbox.control_plane import ControlPlane
from tests.e2e.conftest import cloud, cluster, nodes, sandbox  # noqa: F401


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """Not the shared one, since an installation leaves cluster-wide objects behind."""
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as own:
        yield own
