import torch

from profharness.measure.environment.machine import describe_machine


def test_a_package_that_was_built_in_place_has_its_version_and_a_leftover_folder_has_none(tmp_path, monkeypatch):
    (tmp_path / "nvfuser_dev.egg-info").mkdir()
    (tmp_path / "nvfuser_dev.egg-info/PKG-INFO").write_text("Name: nvfuser-dev\nVersion: 1.2\n")
    (tmp_path / "nvfuser_gone-1.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    versions = describe_machine(torch.device("cpu")).versions
    assert versions["nvfuser-dev"] == "1.2"
    assert "nvfuser-gone" not in versions
