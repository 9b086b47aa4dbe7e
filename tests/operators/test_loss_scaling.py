from operator_cases import WIDE_FLOATS, Data, case, check_cases


def unscaled(m, *grads):
    parameters = [m.nn.Parameter(m.zeros_like(grad)) for grad in grads]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = grad.clone()
    scaler = m.amp.GradScaler("cpu", init_scale=8.0)
    scaler.scale(m.ones(()))
    scaler.step(m.optim.SGD(parameters, lr=1))
    scaler.update()
    return [parameter.detach() for parameter in parameters], scaler.get_scale()


test_unscale = check_cases(
    case(unscaled, Data(3, 4), Data(5), orders=0, dtypes=WIDE_FLOATS),
    *(
        case(unscaled, Data(3), Data(values=[1, bad]), orders=0, dtypes=WIDE_FLOATS)
        for bad in (float("inf"), float("nan"))
    ),
)


def clipped(m, *grads):
    parameters = [m.nn.Parameter(m.zeros_like(grad)) for grad in grads]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = grad.clone()
    return m.nn.utils.clip_grad_norm_(parameters, 0.5), [parameter.grad for parameter in parameters]


test_clipping = check_cases(case(clipped, Data(2, 3, 4), Data(5), Data(0), Data(), orders=0))
