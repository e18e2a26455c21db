import pytest

from bayesmlp.limits import check_size


@pytest.mark.parametrize(
    ("largest", "too_large", "message"),
    [
        ((1_000_000, 1), (1_000_001, 1), "1,000,001 rows"),
        ((1, 100_000), (1, 100_001), "100,001 columns"),
        ((1_000, 50_000), (1_001, 50_000), "50,000,000 cells"),
        ((500, 2, 200), (500, 2, 201), "201 classes"),
    ],
)
def test_a_table_is_refused_just_past_each_limit(largest, too_large, message):
    check_size(*largest)
    with pytest.raises(ValueError, match=message):
        check_size(*too_large)
