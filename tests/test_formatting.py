import pytest

from jaxrl_book.formatting import significant


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.0061234, "0.006123"),
        (-2.5e-7, "-2.5e-07"),
        (20.3, "20.3"),
        (500.0, "500"),
        (999.99, "1,000"),
        (-12_345.6, "-12,346"),
        (3e20, "3e+20"),
        (-0.0, "0"),
    ],
)
def test_a_score_keeps_its_digits_in_any_units(value, text):
    assert significant(value) == text
