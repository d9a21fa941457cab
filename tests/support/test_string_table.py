import random

from hypothesis import given
from hypothesis import strategies as st

from lmresearch.support.string_table import StringTable
from lmresearch.support.strings import Strings

alike = st.lists(st.text("a\0", max_size=20).map(str.encode))


@given(alike, alike)
def test_agrees_with_a_dictionary(added, asked):
    table, numbers = StringTable(), {}
    assert table.add(Strings.of(added)).tolist() == [
        numbers.setdefault(s, len(numbers)) for s in added
    ]
    assert table.find(Strings.of(asked)).tolist() == [numbers.get(s, -1) for s in asked]


def test_keeps_its_numbers_as_it_grows():
    pick, table, numbers = random.Random(0), StringTable(), {}
    for _ in range(5):
        strings = [b"a long shared prefix %d" % pick.randrange(30_000) for _ in range(10_000)]
        expected = [numbers.setdefault(s, len(numbers)) for s in strings]
        assert table.add(Strings.of(strings)).tolist() == expected
    assert table.strings.tolist() == list(numbers)
