import pytest
import torch
from comfyui_tiara.tiara.sampling import posing
from comfyui_tiara.tiara.sampling.plan import Role
from comfyui_tiara.tiara.sampling.plans.blocks import Blocks, usual_overlap
from comfyui_tiara.tiara.sampling.timeline import ChunkedGrid, Stretch
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)


@seeded
@given(st.data(), st.integers(1, 200), st.sampled_from([1, 2, 5]), st.integers(0, 8), st.booleans())
def test_every_frame_is_written_once_after_its_context(data, length, period, overlap, has_ending):
    size, done = data.draw(st.integers(overlap + period, 30)), data.draw(st.integers(0, length - 1))
    for window in Blocks(size, overlap, period).windows(length, done, has_ending):
        assert window.written == tuple(range(done, window.frames[-1] + 1)) and len(window.frames) <= size
        assert window.having(Role.CONTEXT) == tuple(range(window.frames[0], done)) and window.frames[0] % period == 0
        assert min(done, overlap) <= done - window.frames[0] < overlap + period
        done += len(window.written)
    assert done == length


@pytest.mark.parametrize("length", range(22, 80))
def test_an_end_picture_has_a_good_part_of_a_window_to_be_reached_in(length):
    *_, last = Blocks(21, 1).windows(length, has_ending=True)
    assert len(last.written) >= 10


def test_text_to_video_costs_at_most_one_and_a_half_times_ordinary_sampling():
    for size in range(9, 42):
        for length in range(1, 200):
            assert sum(len(each.frames) for each in Blocks(size, usual_overlap(size)).windows(length)) <= 1.5 * length


@seeded
@given(
    st.data(), st.sampled_from([(21, 1, 1), (21, 2, 1), (31, 2, 1), (13, 4, 1), (16, 4, 1), (37, 7, 5)]), st.booleans()
)
def test_no_length_costs_more_than_the_familys_overlap_requires(data, family, has_ending):
    """Wan from a picture, VACE, Wan 5B, LTX twice, and H3. A scene may change every five seconds."""
    size, overlap, period = family
    length = size + period * data.draw(st.integers(2 * (size - overlap) // period, 300 // period))
    first = data.draw(st.integers(0, 19))
    unsettled = {frame for frame in range(length) if (frame - first) % 20 < 4 and overlap == 1}
    windows = Blocks(size, overlap, period, unsettled).windows(length, has_ending=has_ending)
    assert sum(len(each.frames) for each in windows) <= 1.05 * length * size / (size - overlap)


def test_a_longer_video_begins_with_the_same_windows():
    short, long = (list(Blocks(21, 7).windows(length)) for length in (60, 200))
    assert long[: len(short) - 1] == short[:-1]


def test_a_stretch_moves_the_ending_and_fills_the_gap():
    assert [Stretch(5, 9, 1).source(frame) for frame in range(9)] == [0, 1, 2, 3, 3, 3, 3, 3, 4]
    assert [Stretch(5, 3, 1).source(frame) for frame in range(3)] == [0, 1, 4]


def test_minimax_lengths_snap_up_to_its_grid():
    grid = ChunkedGrid()
    assert [grid.frames_in(grid.clip_latents(frames)) for frames in (1, 5, 6, 22, 120, 124)] == [5, 5, 22, 22, 124, 124]


def test_posed_frames_are_the_literal_formula():
    clean = 3 * torch.randn(2, 4, 3, 6, 5)
    spectrum = torch.fft.fft2(clean) / 30**0.5
    capped = torch.fft.ifft2(torch.polar(spectrum.abs().clamp_max(1), spectrum.angle())).real * 30**0.5
    assert torch.allclose(posing.signal(clean, 0.3, 0.7, 0.25), 0.3 * clean + 0.75 * 0.7 * capped, atol=1e-5)


@pytest.mark.parametrize("steps, is_last, tint, detail", [(20, False, 1, 1), (3, False, 1, 0.25), (3, True, 0.5, 0.5)])
def test_the_correction_fades_over_the_new_frames(steps, is_last, tint, detail):
    stripes = torch.tensor([1.0, -1.0] * 4).expand(1, 1, 3, 8, 8)
    found = posing.corrected(torch.zeros(1, 1, 9, 8, 8), 2 + stripes, steps, is_last)
    shares = torch.tensor([1, 1, 1, 1, 0.75, 0.5, 0.25, 0, 0]).view(-1, 1, 1)
    assert torch.allclose(found, shares * (2 * tint + detail * stripes[:, :, :1]), atol=1e-5)


def test_a_window_ends_before_a_transition_if_half_of_it_is_left():
    def ends(unsettled):
        return [window.frames[-1] for window in Blocks(8, 1, unsettled=set(unsettled)).windows(24)]

    assert (
        ends([]) == [7, 14, 21, 23] and ends([13, 14, 15]) == [7, 12, 19, 23] and ends(range(9, 20)) == [7, 14, 21, 23]
    )


@given(st.integers(4, 30), st.integers(1, 80), st.integers(0, 80), st.integers(1, 3), st.sets(st.integers(0, 160)))
@settings(derandomize=True, database=None, deadline=None)
def test_a_stretch_is_written_once_and_only_its_last_window_reads_ahead(window, count, given, ahead, unsettled):
    overlap = max(1, (window - ahead) // 3)
    if window < overlap + ahead + 1:
        return
    *earlier, last = Blocks(window, overlap, 1, unsettled).windows(given + count, given, True, ahead)
    assert [frame for each in (*earlier, last) for frame in each.written] == list(range(given, given + count))
    assert last.having(Role.AHEAD) == tuple(range(given + count, given + count + ahead))
    assert (
        all(len(each.frames) <= window and not each.having(Role.AHEAD) for each in earlier)
        and len(last.frames) <= window
    )
