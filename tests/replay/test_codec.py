import lz4.block
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from paceline_base.packing import pack, unpack
from paceline_replay.codec import PackedFrames, decode_frames, encode_frames, upgrade_frames

packed = PackedFrames.of_chunk


@given(st.integers(1, 40), st.integers(1, 20), st.sampled_from([1, 2, 256]), st.integers(0, 99))
def test_frames_come_back_exactly(count, size, levels, seed):
    frames = np.random.default_rng(seed).integers(
        levels, size=(count, 3, size, size), dtype=np.uint8
    )
    for threads in (1, 2, 5):
        decoded = np.zeros_like(frames)
        decode_frames(packed(encode_frames(frames)), decoded, threads)
        assert np.array_equal(decoded, frames)


def test_a_still_background_is_stored_once_for_each_key_frame():
    frames = (
        np.random.default_rng(0).integers(256, size=(1, 1, 84, 84), dtype=np.uint8).repeat(32, 0)
    )
    frames[np.arange(32), 0, 5, np.arange(32)] = 0
    assert frames.nbytes / sum(map(len, encode_frames(frames))) > 12


def test_a_damaged_frame_is_an_error():
    (frame,) = encode_frames(np.ones((1, 1, 8, 8), np.uint8))
    with pytest.raises(ValueError, match="damaged"):
        decode_frames(packed([frame[:-2]]), np.empty((1, 1, 8, 8), np.uint8))


@given(st.integers(1, 70), st.sampled_from([7, 8, 30]), st.floats(0, 0.2), st.integers(0, 99))
def test_any_choice_of_slowly_changing_frames_comes_back(count, size, share, seed):
    rng = np.random.default_rng(seed)
    changes = rng.integers(256, size=(count, 1, size, size), dtype=np.uint8)
    changes[1:] *= rng.random(changes[1:].shape) < share**2
    frames = np.bitwise_xor.accumulate(changes)
    some = packed(encode_frames(frames))
    some.wanted = rng.random(count) < 0.5
    for threads in (1, 3):
        decoded = np.zeros_like(frames[some.wanted])
        decode_frames(some, decoded, threads)
        assert np.array_equal(decoded, frames[some.wanted])


@pytest.mark.parametrize(
    "frame", [b"", b"\x00" + bytes(64), b"\x02abcd\x10\x00", b"\x02abcd\x00", b"\x09"]
)
def test_a_malformed_frame_never_writes_outside_its_row(frame):
    (key,) = encode_frames(np.ones((1, 1, 8, 8), np.uint8))
    with pytest.raises(ValueError, match="damaged"):
        decode_frames(packed([key, frame]), np.empty((2, 1, 8, 8), np.uint8))


def test_frames_of_the_first_version_are_upgraded():
    frames = np.random.default_rng(0).integers(3, size=(35, 1, 84, 84), dtype=np.uint8)
    frames[20:] = 0
    stored = [frame ^ frames[i // 16 * 16] if i % 16 else frame for i, frame in enumerate(frames)]
    blocks = [lz4.block.compress(frame.tobytes(), store_size=False) for frame in stored]
    assert upgrade_frames(blocks) == encode_frames(frames)


def test_packing_keeps_arrays_and_random_state_and_refuses_objects():
    state = np.random.default_rng(1).bit_generator.state
    again = unpack(pack({"rng": state, 3: np.eye(2, dtype=np.float32)}))
    assert again["rng"] == state
    assert again[3].dtype == np.float32
    assert again[3].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(TypeError):
        pack(np.array([object()]))
