import pytest
from operator_cases import ALL, FLOATS, WIDE_FLOATS, Data, case, check_cases, ints, refusal

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}
# PyTorch rounds a 16-bit state at every step, where the kernels keep float32. tests/nn/test_rnn.py has those dtypes.
DTYPES = WIDE_FLOATS

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def small(*shape):
    return Data(*shape, low=-0.6, high=0.6)


def weights(name, inputs=3, size=5, layers=1, bias=True, directions=1, projection=0):
    gates, outputs = GATES[name] * size, projection or size
    found = []
    for layer in range(layers):
        own = [small(gates, outputs * directions if layer else inputs), small(gates, outputs)]
        own += [small(gates), small(gates)] * bias + [small(projection, size)] * bool(projection)
        found += own * directions
    return found


def state(name, *leading, size=5, projection=0):
    return [small(*leading, projection or size), small(*leading, size)] if name == "lstm" else small(*leading, size)


def padded(name, steps=4, batch=2, layers=1, bias=True, directions=1, projection=0, batch_first=False):
    return (
        name,
        Data(batch, steps, 3) if batch_first else Data(steps, batch, 3),
        state(name, layers * directions, batch, projection=projection),
        weights(name, layers=layers, bias=bias, directions=directions, projection=projection),
        *(bias, layers, 0.0, True, directions == 2, batch_first),
    )


def run_packed(framework, name, data, sizes, *rest):
    # Made here and not by the row, as PyTorch misreads batch sizes that have gaps in memory.
    return getattr(framework, name)(data, framework.tensor(sizes), *rest)


def packed(name, sizes=(4, 4, 3, 1, 1), projection=0):
    return (
        run_packed,
        name,
        Data(sum(sizes), 3),
        sizes,
        state(name, 4, sizes[0], projection=projection),
        weights(name, layers=2, directions=2, projection=projection),
        *(True, 2, 0.0, True, True),
    )


def changed(arguments, position, value):
    return (*arguments[: position + 1], value, *arguments[position + 2 :])


test_padded_batches = check_cases(
    *(case(*padded(name), dtypes=DTYPES) for name in GATES),
    *(case(*padded(name, steps=1, bias=False), dtypes=DTYPES) for name in GATES),
    *(case(*padded(name, batch=7, layers=2, directions=2, batch_first=True), dtypes=DTYPES) for name in GATES),
    *(case(*padded("lstm", layers=2, bias=bias, directions=2, projection=2), dtypes=DTYPES) for bias in (False, True)),
    *(case(*padded(name, batch=0), dtypes=("float64",), orders=1) for name in GATES),
    *(case(*padded(name, steps=2), dtypes=("complex128",)) for name in ("lstm", "gru", "rnn_tanh")),
    refusal(*padded("gru", steps=0)),
    refusal(*padded("gru"), dtypes=("int64",)),
    refusal(*changed(padded("gru"), 0, Data(4, 2, 6))),
    refusal(*changed(padded("gru"), 1, small(1, 3, 5))),
    refusal(*changed(padded("gru"), 1, small(2, 2, 5))),
    refusal(*changed(padded("gru"), 1, Data(1, 2, 5, dtype="float64"))),
    refusal(*changed(padded("gru"), 2, weights("gru")[:3])),
    refusal(*changed(padded("gru"), 2, weights("gru", size=4))),
    refusal(*changed(padded("lstm"), 1, [small(1, 2, 5)]), dtypes=("float64",)),
    refusal(*changed(padded("gru", layers=2), 5, 1.5)),
)

test_packed_batches = check_cases(
    *(case(*packed(name), dtypes=DTYPES) for name in GATES),
    case(*packed("lstm", projection=3), dtypes=DTYPES),
    refusal(*changed(packed("gru"), 2, (4, 4, 4, 4))),
    refusal(*changed(packed("gru"), 2, (4.0, 4.0, 3.0, 1.0, 1.0))),
)

test_cells = check_cases(
    *(
        case(f"{name}_cell", Data(batch, 3), state(name, batch), *weights(name)[:given], dtypes=DTYPES)
        for name in GATES
        for batch, given in ((1, 2), (2, 3), (7, 4))
    ),
    *(refusal(f"{name}_cell", Data(2, 4), state(name, 2), *weights(name)) for name in GATES),
    *(refusal(f"{name}_cell", Data(2, 3), state(name, 3), *weights(name)) for name in GATES),
    refusal("lstm_cell", Data(2, 3), [small(2, 5)], *weights("lstm")),
)


def pack_and_pad(framework, x, lengths, batch_first, enforce_sorted, total_length=None):
    rnn = framework.nn.utils.rnn
    sequence = rnn.pack_padded_sequence(x, lengths, batch_first, enforce_sorted)
    return tuple(sequence), rnn.pad_packed_sequence(sequence, batch_first, 1.0, total_length)


def pack_and_unpack(framework, sequences):
    sequence = framework.nn.utils.rnn.pack_sequence(sequences, enforce_sorted=False)
    return tuple(sequence), framework.nn.utils.rnn.unpack_sequence(sequence)


PAD = "nn.utils.rnn.pad_sequence"
PACK = "nn.utils.rnn.pack_padded_sequence"
# PyTorch has no second derivative for packing.
test_packing = check_cases(
    case(pack_and_pad, Data(5, 3, 2), [5, 2, 2], False, True, dtypes=ALL, orders=1),
    case(pack_and_pad, Data(3, 5), ints(4, 4, 1), True, True, 7, dtypes=FLOATS, orders=1),
    case(pack_and_pad, Data(5, 4, 2, 3), [2, 5, 1, 3], False, False, orders=1),
    case(pack_and_pad, Data(4, 5, 2), ints(2, 4, 1, 3), True, False, 5, orders=1),
    case(pack_and_unpack, [Data(2, 3), Data(5, 3), Data(1, 3)], orders=1),
    case("nn.utils.rnn.unpad_sequence", Data(3, 5, 2), ints(2, 5, 0), True),
    *(
        case(PAD, [Data(2, 3), Data(0, 3), Data(4, 3)], batch_first, 2.0, side, dtypes=ALL)
        for batch_first in (False, True)
        for side in ("left", "right")
    ),
    case(PAD, Data(3, 2)),
    case(PAD, [Data(2, 3), Data(1, 1, dtype="float64")], dtypes=("float32",), tolerance=1e-6),
    refusal(PAD, []),
    refusal(PAD, 3),
    refusal(PAD, [Data()]),
    refusal(PAD, [Data(2, 3), Data(2, 2)]),
    refusal(PAD, [Data(2)], padding_side="middle"),
    refusal(PAD, [Data(2), Data(1)], padding_value=-100.0, dtypes=("uint8",)),
    *(refusal(PACK, Data(5, 2, 3), lengths) for lengths in ([2, 4], [2, 0], [2], [[2, 1]])),
    refusal(PACK, Data(5, 2, 0), [2, 1]),
    refusal(PACK, Data(5), [2, 1]),
    refusal(pack_and_pad, Data(5, 2), [4, 2], False, True, 3),
)
