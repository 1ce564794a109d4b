"""The exchange of gradients at the end of a backward pass."""

import pytest
import rank_exchanges
from rank_processes import run_ranks


@pytest.fixture(scope="module", params=[2, pytest.param(3, marks=pytest.mark.long)])
def by_rank(request, tmp_path_factory):
    return run_ranks(tmp_path_factory.mktemp("ranks"), request.param, "cpu", rank_exchanges)


def test_means_are_exact_in_whatever_order_the_ranks_reach_their_parameters(by_rank):
    assert [result["wrong means"] for result in by_rank] == [[]] * len(by_rank)


def test_a_gradient_that_other_ranks_lack_is_named(by_rank):
    for message, is_lost_peer in (result["unmatched"] for result in by_rank):
        assert message.startswith("twin_1 got a gradient on only 1 of") and not is_lost_peer


def test_a_rank_that_has_ended_is_recognised_as_lost(by_rank):
    _, is_lost_peer = by_rank[0]["lost"]
    assert is_lost_peer


def test_gradients_count_as_network_traffic(by_rank):
    gradient_bytes = sum(p.nbytes for p in rank_exchanges.make_parameters().values())
    assert by_rank[0]["network bytes"] == pytest.approx(gradient_bytes, abs=100)
