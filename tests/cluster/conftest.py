import pytest

from tests.cluster.stand_in_pachd import StandInPachd
from tests.cluster.support import absent_images


@pytest.fixture(autouse=True)
def no_cluster_of_the_users(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))


@pytest.fixture
def images(tmp_path):
    return absent_images(tmp_path)


@pytest.fixture
def pachd(tmp_path, monkeypatch):
    monkeypatch.setattr("slideline.study.cluster.backend.POLL_SECONDS", 0.01)
    monkeypatch.delenv("PACH_PYTHON_AUTH_TOKEN", raising=False)
    server = StandInPachd(tmp_path / "pachd")
    yield server
    server.stop()
