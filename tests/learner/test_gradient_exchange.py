"""The exchange of gradients within a backward pass, on one machine and over the network."""

import pytest
import rank_exchanges
from rank_processes import run_ranks

each_link = pytest.mark.parametrize("link", ["SharedMemoryLink", "NetworkLink"])


@pytest.fixture(scope="module", params=[2, pytest.param(3, marks=pytest.mark.long)])
def by_rank(request, tmp_path_factory):
    return run_ranks(tmp_path_factory.mktemp("ranks"), request.param, "cpu", rank_exchanges)


@each_link
def test_means_are_exact_in_whatever_order_the_ranks_reach_their_parameters(by_rank, link):
    assert [result[link]["wrong means"] for result in by_rank] == [[]] * len(by_rank)


@each_link
def test_a_gradient_is_averaged_while_its_pass_goes_on_undisturbed(by_rank, link):
    for rank, result in enumerate(by_rank):
        assert result[link]["seen"] == [(True, [rank])]


@each_link
def test_a_gradient_that_other_ranks_lack_is_named(by_rank, link):
    message, is_lost_peer = by_rank[1][link]["unmatched"]
    assert message.startswith("twin_2 got a gradient on learner 1") and not is_lost_peer


@each_link
def test_a_rank_that_has_ended_is_recognised_as_lost(by_rank, link):
    _, is_lost_peer = by_rank[0][link]["lost"]
    assert is_lost_peer


def test_gradients_count_as_network_traffic_only_between_machines(by_rank):
    gradient_bytes = sum(p.nbytes for p in rank_exchanges.make_parameters().values())
    assert by_rank[0]["SharedMemoryLink"]["network bytes"] == 0
    assert by_rank[0]["NetworkLink"]["network bytes"] == pytest.approx(gradient_bytes, abs=100)


@pytest.mark.parametrize("case", ["without memory", "on two machines"])
def test_no_rank_uses_shared_memory_unless_all_can(by_rank, case):
    assert [result[case] for result in by_rank] == [None] * len(by_rank)
