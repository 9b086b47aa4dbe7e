"""Exports small models of timm and transformers, and compares them in ONNX Runtime at other sizes.

test_exported_libraries.py runs it under `rushlight run`.
"""

import timm
import torch
import transformers
from exported_models import Exported


def perturbed(model):
    """So that no branch is switched off by a zero."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.02 * torch.randn_like(parameter))
    return model.eval()


def check_image_model(name, axes, shape):
    model = perturbed(timm.create_model(name))
    Exported(model, torch.randn(1, 3, 160, 160), dynamic_axes={"x": axes}).check(torch.randn(shape), tolerance=1e-3)


def tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[1:, -2:] = 0
    return {"input_ids": torch.randint(3, 50, (batch, length)), "attention_mask": mask}


def check_text_model(name):
    sizes = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(name, use_cache=False, **sizes, **heads)
    model = perturbed(transformers.AutoModel.from_config(config))
    # The example has no padding, for which the library would leave the mask out if it looked at the values.
    example = tokens(1, 8)
    exported = Exported(model, (), kwargs=example, dynamic_axes={key: {0: "batch", 1: "time"} for key in example})
    exported.check(**tokens(3, 13))


if __name__ == "__main__":
    torch.manual_seed(0)
    check_image_model("test_vit", [0], (2, 3, 160, 160))
    check_image_model("test_convnext", [0, 2, 3], (2, 3, 67, 99))
    check_text_model("bert")
    check_text_model("llama")
