import pytest
from operator_cases import WIDE_FLOATS, Data, case, check_cases, ints, refusal

import rushlight


def row(data, how, **options):
    return case("segment_reduce", data, how, dtypes=WIDE_FLOATS, orders=1, **options)


SEGMENTS = [
    (Data(6), {"lengths": ints(2, 1, 3, dtype="int32")}),
    (Data(6, 2, 3), {"lengths": ints(2, 0, 4), "initial": 0.5}),
    (Data(6, 3), {"offsets": ints(1, 3, 3, 5)}),
    (Data(2, 5, 3), {"lengths": ints([1, 4], [3, 2]), "axis": 1}),
    (Data(5), {"lengths": ints(2, 1), "unsafe": True}),
]

test_segment_reduce = check_cases(
    *(row(data, how, **options) for how in ("sum", "prod", "mean", "max", "min") for data, options in SEGMENTS),
    row(Data(values=[2.0, 0, 3, 0, 0]), "prod", lengths=ints(3, 2)),
    refusal("segment_reduce", Data(3), "sum"),
    refusal("segment_reduce", Data(3), "median", lengths=ints(3)),
    refusal("segment_reduce", Data(3), "sum", indices=ints(0, 0, 1)),
    *(refusal("segment_reduce", Data(3), "sum", lengths=ints(*sizes)) for sizes in ((1, 1), (2, 2), (4, -1))),
    refusal("segment_reduce", Data(2, 3), "sum", lengths=ints(3), axis=1),
)


@pytest.mark.parametrize("offsets", [[-1, 2], [0, 4], [2, 1, 3]])
def test_unsafe_offsets_are_checked_too(offsets):
    with pytest.raises(RuntimeError, match="negative length|outside the 3 slices"):
        rushlight.segment_reduce(rushlight.ones(3), "sum", offsets=rushlight.tensor(offsets), unsafe=True)
