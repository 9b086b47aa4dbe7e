"""The fused steps in every dtype and arrangement. tests/test_optim.py covers their options."""

from operator_cases import Data, case, check_cases


def stepped(name, **options):
    def run(fw, params, grads):
        optimizer = getattr(fw.optim, name)(params, lr=0.1, **options)
        for param, grad in zip(params, grads, strict=True):
            param.grad = grad
        optimizer.step()
        optimizer.step()
        return params

    return run


TENSORS = [Data(2, 3, 4, 5), Data(), Data(0, 3), Data(19)]

test_sgd_step = check_cases(case(stepped("SGD", momentum=0.5, weight_decay=0.1), TENSORS, TENSORS, orders=0))
test_adam_step = check_cases(case(stepped("AdamW", betas=(0.5, 0.6), eps=0.1), TENSORS, TENSORS, orders=0))
