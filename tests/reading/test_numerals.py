from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxbandit.reading import numerals


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from([",.", ".,", " ,", "’."]))
def test_any_grouping_reads_back(number, marks):
    text = f"{number:,f}".translate(str.maketrans(",.", marks))
    assert numerals.readings(text) == {marks[1]: number}


@given(st.integers(0, 10**12))
def test_a_count_reads_back_however_it_is_written(count):
    for text in str(count), f"{count:,}", f"{count:,}".replace(",", "."), f"{count}.0", f"{Decimal(count):E}":
        assert set(numerals.as_counts(text).values()) == {count}


@pytest.mark.parametrize(
    ("text", "number"), [("($1,200.50)", -1200.5), ("3.5-", -3.5), ("１２．５", 12.5), ("7.5 %", 0.075)]
)
def test_signs(text, number):
    assert float(numerals.as_shares(text)["."]) == number


@pytest.mark.parametrize(
    ("text", "count"), [("1,000", 1000), ("1.500e3", 1500), ("1.000", None), ("2.5", None), ("inf", None)]
)
def test_a_typed_count(text, count):
    assert numerals.typed_count(text) == count
