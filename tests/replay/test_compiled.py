import runpy

import pytest

from paceline_base.compiled import compiled


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_loop_runs_whether_or_not_it_can_be_cached(is_writable, tmp_path, monkeypatch):
    (source := tmp_path / "loop.py").write_text("def double(x):\n    return 2 * x\n")
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    if not is_writable:  # A file in a folder's place stops root too, as permissions would not.
        (blocked := tmp_path / "__pycache__").touch()
        monkeypatch.setenv("HOME", str(blocked))
        monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    assert compiled(runpy.run_path(str(source))["double"])(21) == 42
    assert any(tmp_path.rglob("*.nbi")) == is_writable
