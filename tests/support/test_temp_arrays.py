"""Arrays come back from a temporary file as they went in."""

import io
from itertools import product

import numpy as np

from phrasetide.support.files.temp_arrays import TempArrays


def test_arrays_keep_their_shapes_and_types_and_can_be_written_to():
    table = np.arange(12, dtype=np.int32).reshape(3, 4)
    written = [(np.array(7), table, table[:, 1]), (), (table[:0], np.frombuffer(b"text", np.uint8))]
    kept = TempArrays()
    for count, arrays in enumerate(written, 1):
        kept.append(arrays)
        assert len(list(kept)) == count
    for found, expected in zip(TempArrays(kept.pieces()), written, strict=True):
        for array, original in zip(found, expected, strict=True):
            np.testing.assert_array_equal(array, original, strict=True)
            assert array.flags.writeable and array.flags.c_contiguous


def test_the_bytes_that_checkpoints_hold_are_a_length_and_numpys_format():
    (kept := TempArrays()).append([np.array([1, 2], np.int32)])
    data = b"".join(kept.pieces())
    assert int.from_bytes(data[:8]) == len(data) - 8 and np.load(io.BytesIO(data[8:])).tolist() == [1, 2]


def test_damage_to_any_byte_of_a_header_is_a_value_error_or_harmless():
    (kept := TempArrays()).append([np.zeros((2, 3), np.int32)])
    data, refused = b"".join(kept.pieces()), 0
    for at, byte in product(range(90), b"\0\xff(-9'OV["):
        damaged = TempArrays([data[:at], bytes([byte]), data[at + 1 :]])
        try:
            assert all(array.nbytes <= 64 for arrays in damaged for array in arrays)
        except ValueError:
            refused += 1
    assert refused > 500
