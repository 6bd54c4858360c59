import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from robotlb.sandbox import SandboxError, binaries


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ROBOTLB_SANDBOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("ROBOTLB_SANDBOX_ETCD", raising=False)


def test_a_setting_wins_and_a_bad_one_is_explained(monkeypatch):
    monkeypatch.setenv("ROBOTLB_SANDBOX_KUBE_APISERVER", sys.executable)
    assert str(binaries.find("kube-apiserver")) == sys.executable
    monkeypatch.setenv("ROBOTLB_SANDBOX_KUBE_APISERVER", "/no/such/file")
    with pytest.raises(SandboxError, match=r"_KUBE_APISERVER is '/no/such/file'.*unset it"):
        binaries.find("kube-apiserver")


def test_an_interrupted_download_is_made_again_and_only_once(monkeypatch):
    downloads = []

    def download(name, spec, prefix):
        downloads.append(spec)
        (prefix / "bin").mkdir()
        (prefix / "bin" / name).write_text(f"attempt {len(downloads)}")
        if len(downloads) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(binaries, "_download", download)
    with pytest.raises(KeyboardInterrupt):
        binaries.find("etcd")
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(binaries.find, ["etcd"] * 4))
    assert [path.read_text() for path in found] == ["attempt 2"]
    assert downloads == ["etcd 3.4.*"] * 2


def test_without_the_extra_all_imports_work_and_the_remedy_is_given():
    script = """
import importlib, pkgutil, sys
sys.modules.update(rattler=None, cryptography=None)
import robotlb.sandbox as package
for module in pkgutil.walk_packages(package.__path__, "robotlb.sandbox."):
    importlib.import_module(module.name)
for attempt in (lambda: package.binaries.find("etcd"), package.Sandbox().__enter__):
    try:
        attempt()
    except package.SandboxError as error:
        print(error)
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.count("pip install '.[sandbox]'") == 2
