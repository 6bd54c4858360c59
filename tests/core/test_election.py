from robotlb.core.election import Election, Lease, Move


def election():
    return Election("me", ttl=15, renew_interval=5)


def test_a_free_or_released_lease_is_claimed_at_once():
    assert election().decide(None, 0) is Move.CLAIM
    assert election().decide(Lease(None, 1, "t"), 0) is Move.CLAIM


def test_a_held_lease_expires_by_our_own_clock_and_its_holders_duration():
    standby = election()
    assert standby.decide(Lease("other", 30, "1970"), 100) is Move.STAND_BY
    assert standby.decide(Lease("other", 30, "1971"), 120) is Move.STAND_BY
    assert standby.decide(Lease("other", 30, "1971"), 149) is Move.STAND_BY
    assert standby.decide(Lease("other", 30, "1971"), 150) is Move.CLAIM


def test_a_deleted_lease_is_left_to_its_holder_for_a_while():
    standby = election()
    standby.decide(Lease("other", 15, "t"), 0)
    assert standby.decide(None, 5) is Move.STAND_BY
    assert standby.decide(None, 15) is Move.CLAIM


def test_writes_stop_before_a_rival_may_start():
    leader = election()
    assert not leader.may_write(0)
    leader.claimed(sent_at=0)
    assert leader.may_write(9.9)
    assert not leader.may_write(10)


def test_a_leader_exits_on_seeing_another_holder():
    leader = election()
    leader.claimed(sent_at=0)
    assert leader.decide(Lease("other", 15, "t"), 1) is Move.EXIT
    assert not leader.may_write(1)
