import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay.codec import PackedFrames, decode_frames, encode_frames, key_frame_indices
from replay.packing import pack, unpack


def packed(encoded):
    sizes = np.array([len(frame) for frame in encoded], np.int32)
    return PackedFrames(
        np.frombuffer(b"".join(encoded), np.uint8), sizes, key_frame_indices(len(encoded))
    )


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


def test_packing_keeps_arrays_and_random_state_and_refuses_objects():
    state = np.random.default_rng(1).bit_generator.state
    again = unpack(pack({"rng": state, 3: np.eye(2, dtype=np.float32)}))
    assert again["rng"] == state
    assert again[3].dtype == np.float32
    assert again[3].tolist() == [[1, 0], [0, 1]]
    with pytest.raises(TypeError):
        pack(np.array([object()]))
