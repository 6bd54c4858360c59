import pytest

from tests.core.scene import Scene


@pytest.fixture
def scene():
    return Scene()
