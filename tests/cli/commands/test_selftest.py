import json

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("started_warm")]


def test_the_selftest_catches_the_faults_that_need_no_gpu(cli, tmp_path):
    done = cli("selftest", "--device", "cpu", "--tracer", "kineto", "--format", "json", cwd=tmp_path)
    printed = json.loads(done.stdout)
    counts = printed["counts"]
    wrong = [trial for trial in printed["trials"] if trial["fault"] == "missed" or trial["twin"] == "false alarm"]
    assert [trial["detail"] for trial in wrong] == []
    assert done.returncode == 0
    assert counts["caught"] == 50
    assert counts["missed"] == 0
    assert counts["false alarm"] == 0
