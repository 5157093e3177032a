from functools import cache
from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from satbrief.orbit.schedule import Chance, share_radio


def chance(station, start_s, end_s):
    return Chance(start_s=start_s, end_s=end_s, best_s=(start_s + end_s) // 2, station=station)


def most_time_s(chances, limit_s):
    """Try every start and every length."""

    @cache
    def after(now_s, left):
        if all(one.end_s <= now_s for one in left):
            return 0
        choices = [
            length_s + after(now_s + length_s, left - {one})
            for one in left
            if one.start_s <= now_s
            for length_s in range(1, min(limit_s, one.end_s - now_s) + 1)
        ]
        return max([after(now_s + 1, left), *choices])

    return after(0, frozenset(chances))


def test_a_lone_turn_is_centred():
    (turn,) = share_radio([chance("A", 0, 700)], 300)
    assert (turn.start_s, turn.length_s) == (200, 300)


def test_overlapping_turns_move_apart_so_that_both_are_whole():
    turns = share_radio([chance("A", 0, 500), chance("B", 100, 600)], 300)
    assert [(turn.chance.station, turn.start_s, turn.length_s) for turn in turns] == [("A", 0, 300), ("B", 300, 300)]


def test_the_radio_does_not_change_station_for_nothing():
    assert len(share_radio([chance("A", 0, 280), chance("B", 50, 200)], 300)) == 1


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 14), st.integers(1, 12)), max_size=5), st.integers(1, 6))
def test_no_other_plan_has_more_link_time(spans, limit_s):
    chances = [chance(str(index), start, start + length) for index, (start, length) in enumerate(spans)]
    turns = share_radio(chances, limit_s)
    assert sum(turn.length_s for turn in turns) == most_time_s(chances, limit_s)
    assert len({turn.chance for turn in turns}) == len(turns)
    assert all(one.start_s + one.length_s <= following.start_s for one, following in pairwise(turns))
    for turn in turns:
        assert 0 < turn.length_s <= limit_s
        assert turn.chance.start_s <= turn.start_s <= turn.chance.end_s - turn.length_s
