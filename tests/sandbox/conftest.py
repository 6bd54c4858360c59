import pytest

from tests.sandbox.support import Api


@pytest.fixture
def api():
    return Api()


@pytest.fixture
def cloud(api):
    return api.cloud


@pytest.fixture
def web(cloud):
    return cloud.add_balancer("web")
