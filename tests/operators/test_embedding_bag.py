import pytest
from operator_cases import WIDE_FLOATS, Data, case, check_cases, ints, refusal
from scenarios import sample, scenario

BAG = "nn.functional.embedding_bag"
FIRST = {"dtypes": WIDE_FLOATS, "orders": 1}


ROWS = ints(3, 1, 1, 0, 4, 3)

test_bags = check_cases(
    *(
        case(BAG, rows, Data(5, 19), offsets, mode=mode, **options, **FIRST)
        for mode in ("sum", "mean", "max")
        for rows, offsets, options in [
            (ROWS, ints(0, 2, 2, 5), {}),
            (ROWS, ints(0, 1, 3, 6), {"include_last_offset": True, "padding_idx": -4}),
            (ints([0, 4], [2, 2], dtype="int32"), None, {}),
        ]
    ),
    case(BAG, ROWS, Data(5, 3), ints(0, 4), mode="sum", per_sample_weights=Data(6), padding_idx=3, **FIRST),
    case(BAG, ROWS, Data(5, 3), ints(0, 2), max_norm=2.0, norm_type=1.0, dtypes=WIDE_FLOATS, orders=0),
    case(BAG, ints(), Data(5, 3), ints(0, 0), mode="max", **FIRST),
    case(BAG, ROWS, Data(5, 3), ints(0, 2), dtypes=("float16", "bfloat16")),
    *(refusal(BAG, ROWS, Data(5, 3), offsets) for offsets in (None, ints(1, 2), ints(0, 7), ints(0, 4, 2))),
    refusal(BAG, ROWS, Data(4, 3), ints(0)),
    refusal(BAG, ints([0]), Data(4, 3), ints(0)),
    refusal(BAG, ROWS, Data(5, 3), ints(0), padding_idx=5),
    refusal(BAG, ROWS, Data(5, 3), ints(0), per_sample_weights=Data(6)),
    refusal(BAG, ROWS, Data(5, 3), ints(0), mode="max", sparse=True),
)


@pytest.mark.parametrize("options", [{"sparse": True, "padding_idx": 1}, {"scale_grad_by_freq": True}, {"max_norm": 1}])
@scenario
def test_the_layer(fw, options):
    bags = fw.nn.EmbeddingBag.from_pretrained(sample(fw, 5, 3), freeze=False, **options)
    result = bags(fw.tensor([3, 1, 1, 0, 3, 3]), fw.tensor([0, 2]))
    result.backward(sample(fw, 2, 3))
    yield repr(bags), result, bags.weight, bags.weight.grad.is_sparse, bags.weight.grad.to_dense()


@scenario
def test_max_norm_scales_only_the_rows_that_are_read(fw):
    table = fw.nn.Embedding.from_pretrained(2 * sample(fw, 6, 3), freeze=False, max_norm=2.5)
    rows = table(fw.tensor([[0, 3], [3, 4]]))
    rows.backward(sample(fw, 2, 2, 3))
    yield rows, table.weight, table.weight.grad
