import json
import os
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from comfyui_tiara.tiara.sampling.engine import State
from comfyui_tiara.tiara.sampling.store import DAY, Folder, Saved, Take
from safetensors.torch import save_file


def state(sweep=3):
    x = torch.arange(24.0).view(3, 1, 2, 2, 2)
    return State(x, [4, 2, 0], {1: x[1] + 100}, {1: x[1] + 200}, sweep, 1).saved()


def same(a, b):
    a, b = State.of(a), State.of(b)
    tensors = [(a.x, b.x), (a.estimates[1], b.estimates[1]), (a.pending[1], b.pending[1])]
    return all(torch.equal(*pair) for pair in tensors) and (a.steps, a.sweep, a.window) == (b.steps, b.sweep, b.window)


def take(path, notify=print, budget=10**9, graph="g", node="1"):
    return Take(Folder(path, budget, notify), "a fox", {"graph": graph, "node": node})


def test_a_file_of_format_1_opens_whole(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "data" / "format_1.unfinished.safetensors", tmp_path)
    assert same(take(tmp_path).load("format_1"), state())


def test_round_trip_and_other_keys(tmp_path):
    take(tmp_path).save("key1", state())
    assert same(take(tmp_path).load("key1"), state()) and take(tmp_path).load("key2") is None
    take(tmp_path).save("key1", state(4), "finished")
    assert [path.name for path in tmp_path.iterdir()] == ["a fox key1.finished.safetensors"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:5],
        lambda data: data[:100],
        lambda data: data[:-1],
        lambda data: data[:-8] + bytes(8),
        None,
    ],
)
def test_a_damaged_or_foreign_file_is_reported_and_not_used(tmp_path, damage):
    notices = []
    take(tmp_path).save("key", state())
    (path,) = tmp_path.iterdir()
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        save_file({"weight": torch.ones(3)}, path, {"format": "pt"})
    assert take(tmp_path, notices.extend).load("key") is None and "damaged" in notices[0]


def test_a_full_disk_keeps_the_last_save_and_the_run(tmp_path):
    notices = []
    own = take(tmp_path, notices.extend)
    own.save("key1", state())
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200, limits[1]))  # the kernel now fails the write half way
    try:
        own.save("key2", state(sweep=9))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert "could not be saved" in notices[0]
    assert same(own.load("key1"), state()) and len(list(tmp_path.iterdir())) == 1


def test_a_newer_format_is_left_alone(tmp_path):
    save_file({"x": torch.zeros(1)}, tmp_path / "a.unfinished.safetensors", {"format": "4"})
    with pytest.raises(ValueError, match="newer"):
        take(tmp_path).load("a")


def test_the_budget_keeps_most_work_and_all_that_the_graph_uses(tmp_path):
    folder = Folder(tmp_path, 5 * 41_000, print)

    def write(name, seconds, days=0, **notes):
        folder.write(f"{name}.safetensors", Saved(3, {"x": torch.zeros(10_000)}, {"seconds": str(seconds), **notes}))
        os.utime(tmp_path / f"{name}.safetensors", (time.time() - days * DAY,) * 2)

    write("hours", 7200, days=3)
    write("hours long ago", 7200, days=365)
    write("minutes", 300)
    for index in range(4):
        write(f"failed try {index}", 20)
    write("windows/quick", 1)
    write("first sampler, earlier", 1, days=1, graph="g", node="1")
    write("first sampler", 1, graph="g", node="1", uses=json.dumps(["windows/quick.safetensors"]))
    write("second sampler", 1, days=2, graph="g", node="2")
    (tmp_path / "notes.txt").write_bytes(bytes(10**6))
    folder.trim("g")
    left = {path.stem for path in tmp_path.rglob("*.*")}
    assert left == {"hours", "minutes", "quick", "first sampler", "second sampler", "notes"}


def test_another_servers_partial_file_is_left_until_it_is_old(tmp_path):
    for name, days in (("new.partial", 0), (".tmpnew", 0), ("old.partial", 2)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - days * DAY,) * 2)
    take(tmp_path).save("key", state())
    assert {path.name for path in tmp_path.iterdir()} == {"new.partial", ".tmpnew", "a fox key.unfinished.safetensors"}
