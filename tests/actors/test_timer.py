from math import inf

from robotlb.actors.timer import Schedule


class Recipient(list):
    tell = list.append


def test_only_the_latest_alarm_of_a_key_is_delivered():
    schedule, got = Schedule(), Recipient()
    for key, at, message in (
        ("a", 1, "old"),
        ("a", 3, "new"),
        ("b", 2, "b"),
        ("c", 1, "c"),
        ("d", 1, "d"),
    ):
        schedule.set(key, at, got, message)
    schedule.cancel("c")
    schedule.set("d", inf, got, "never")
    schedule.deliver_or_wait(0)
    assert (got, len(schedule)) == (["b", "new"], 0)


def test_replaced_alarms_do_not_pile_up():
    schedule = Schedule()
    for number in range(10_000):
        schedule.set("key", 1e12 + number, Recipient(), None)
    assert len(schedule._heap) < 100
