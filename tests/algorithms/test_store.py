import os
import resource
import signal
from pathlib import Path

import pytest
import torch
from comfyui_tiara.tiara.sampling.engine import State
from comfyui_tiara.tiara.sampling.store import Store
from safetensors.torch import save_file


def state(sweep=3):
    x = torch.arange(24.0).view(3, 1, 2, 2, 2)
    return State(x, [4, 2, 0], {1: x[1] + 100}, {1: x[1] + 200}, sweep, 1).saved()


def same(a, b):
    a, b = State.of(a), State.of(b)
    tensors = [(a.x, b.x), (a.estimates[1], b.estimates[1]), (a.pending[1], b.pending[1])]
    return all(torch.equal(*pair) for pair in tensors) and (a.steps, a.sweep, a.window) == (b.steps, b.sweep, b.window)


def test_a_file_of_format_1_opens_whole():
    opened, x = State.of(Store(Path(__file__).parents[1] / "data", "format_1", print).load()), state().tensors["x"]
    assert torch.equal(opened.x, x) and (opened.steps, opened.sweep, opened.window) == ([4, 2, 0], 3, 1)
    assert torch.equal(opened.estimates[1], x[1] + 100) and torch.equal(opened.pending[1], x[1] + 200)


def test_round_trip_and_other_keys(tmp_path):
    Store(tmp_path, "a", print).save(state())
    assert same(Store(tmp_path, "a", print).load(), state())
    assert Store(tmp_path, "b", print).load() is None


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_a_truncated_file_is_reported_and_not_used(tmp_path, kept):
    notices = []
    store = Store(tmp_path, "a", notices.extend)
    store.save(state())
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:kept])
    assert store.load() is None and "damaged" in notices[0]


def test_a_full_disk_keeps_the_last_save_and_the_run(tmp_path):
    notices = []
    store = Store(tmp_path, "a", notices.extend)
    store.save(state())
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))  # the kernel now fails the write half way
    try:
        store.save(state(sweep=9))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "could not be saved" in notices[0]
    assert same(store.load(), state()) and len(list(tmp_path.iterdir())) == 1


def test_a_newer_format_is_left_alone(tmp_path):
    save_file({"x": torch.zeros(1)}, tmp_path / "a.unfinished.safetensors", {"format": "3"})
    with pytest.raises(ValueError, match="newer"):
        Store(tmp_path, "a", print).load()


def test_disk_use_is_bounded_and_finished_runs_never_push_out_unfinished_ones(tmp_path):
    for index in range(12):
        store = Store(tmp_path, f"{index:02}", print)
        store.save(state())
        if index >= 6:
            store.keep_result(state)
        for path in tmp_path.glob(f"{index:02}*"):
            os.utime(path, (index, index))
    assert sorted(path.name[:2] for path in tmp_path.iterdir()) == ["03", "04", "05", "10", "11"]


def test_a_short_run_writes_nothing(tmp_path):
    store = Store(tmp_path, "a", print)
    store.save_if_due(state)
    store.keep_result(state)
    assert not list(tmp_path.iterdir())
