from hypothesis import given
from hypothesis import strategies as st
from streamcl_adapters.jetstream.layout import FleetLayout
from streamcl_adapters.jetstream.membership import Heartbeat, Membership, Owner, assign_shards


def heartbeat(worker, epochs, serving):
    return Heartbeat(FleetLayout("", 1, "", 2, ""), worker, 5.0, epochs, serving, is_leaving=False)


@given(st.lists(st.sampled_from("abcde-"), min_size=1, max_size=24), st.sets(st.sampled_from("az")))
def test_shares_are_even_and_whole_and_nobody_both_gives_and_takes(owners, newcomers):
    workers = {*owners, *newcomers, "a"} - {"-"}
    held = {w: {shard for shard, owner in enumerate(owners) if owner == w} for w in workers}
    shares = assign_shards(len(owners), held)
    sizes = [len(each) for each in shares.values()]
    assert sorted(shard for each in shares.values() for shard in each) == list(range(len(owners)))
    assert max(sizes) - min(sizes) <= 1
    assert all(shares[w] <= held[w] or shares[w] >= held[w] for w in workers)
    assert assign_shards(len(owners), shares) == shares


def test_an_owner_that_was_succeeded_never_counts_again():
    membership = Membership()
    membership.record(heartbeat("old", {0: 3}, {0}), now=0)
    assert (membership.owner(0), membership.owner(1)) == (Owner("old", 3), None)
    assert [expired.worker for expired in membership.expire(now=6)] == ["old"]
    membership.record(heartbeat("new", {0: 8}, set()), now=6)
    membership.record(heartbeat("old", {0: 3}, {0}), now=7)
    assert membership.owner(0) is None
    membership.record(heartbeat("new", {0: 8}, {0}), now=7)
    assert membership.owner(0) == Owner("new", 8)
    membership.record(heartbeat("old", {0: 3}, {0}), now=20)
    membership.expire(now=20)
    assert membership.owner(0) is None
