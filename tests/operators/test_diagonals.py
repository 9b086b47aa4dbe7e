from operator_cases import ALL, NUMBERS, Data, case, check_cases, refusal


def filled_diagonal(m, x, *args):
    return x.clone(memory_format=m.contiguous_format).fill_diagonal_(*args)


test_diagonals = check_cases(
    *(case("diag", data, offset) for data in (Data(3), Data(3, 4), Data(0)) for offset in (0, 2, -1)),
    refusal("diag", Data(2, 2, 2)),
    case("diag_embed", Data(2, 3), dtypes=ALL),
    case("diag_embed", Data(2, 4, 3), -2, 3, 1),
    case("diag_embed", Data(2, 0), 1),
    *(case("diagflat", data, 1) for data in (Data(), Data(2, 3))),
    case("trace", Data(3, 4), dtypes=NUMBERS),
    case(filled_diagonal, Data(3, 5), 1, dtypes=ALL),
    case(filled_diagonal, Data(3, 3, 3), 2),
    *(case(filled_diagonal, Data(rows, 3), 2, wrap) for rows in (0, 4, 5, 10) for wrap in (False, True)),
    case("block_diag", Data(2, 3), Data(), Data(4), Data(2, 0), Data(0, 2), Data(1, 2, dtype="int64")),
    case("block_diag"),
    refusal("diag_embed", Data(3), 0, 1, -1),
    refusal("diag_embed", Data()),
    refusal("trace", Data(3)),
    refusal(filled_diagonal, Data(3), 1),
    refusal(filled_diagonal, Data(3, 3, 2), 1),
    refusal("block_diag", Data(2, 2, 2)),
)
