import numpy as np
import pytest
from samples import SECOND, STORE, tf_bytes, to_bytes

from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.messages import types
from corruption_injector.messages.cdr import DecodeError
from corruption_injector.messages.transforms import add_moving


@pytest.mark.parametrize("little_endian", [True, False])
def test_edges_are_read_whatever_the_lengths_of_their_names(little_endian):
    edges = [("p" * one, f"{one}{'c' * other}", one + other / 10) for one in range(1, 9) for other in range(8)]
    sent, tree = STORE.deserialize_cdr(tf_bytes(*edges, ("p", "void", np.nan)), types.TF_MESSAGE), TfTree()
    add_moving(to_bytes(sent, little_endian), tree)
    assert [(*pair, tree.lookup(*pair, SECOND, 0).translation[0]) for *pair, _ in edges] == edges
    assert "void" not in tree.frames


@pytest.mark.parametrize("length", [0, 6, 20, 60])
def test_a_cut_message_is_refused(length):
    with pytest.raises(DecodeError, match="cut short"):
        add_moving(tf_bytes(("map", "base_link", 1.0))[:length], TfTree())
