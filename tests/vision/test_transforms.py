"""What the transforms promise beyond torchvision's answers, which tests/libraries compares."""

import pickle

import numpy as np
import pytest
from PIL import Image
from processes import run_python, succeeded

import rushlight
from rushlight.vision import transforms as T
from rushlight.vision.transforms import functional as F

PIXELS = np.random.default_rng(0).integers(0, 256, (90, 120, 3), dtype=np.uint8)
PHOTO = Image.fromarray(PIXELS)
NORMALIZE = T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])


def seeded(function, *arguments, seed=0):
    rushlight.manual_seed(seed)
    return function(*arguments)


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64, rushlight.bfloat16])
def test_fusing_changes_no_bit(dtype):
    fused = T.Compose([T.ToTensor(), T.Lighting(0.5), NORMALIZE, F.hflip])
    rushlight.set_default_dtype(dtype)
    try:
        ours = seeded(fused, PHOTO)
        planes = rushlight.from_numpy(PIXELS).permute(2, 0, 1).to(dtype) / 255
        stepwise = seeded(lambda: NORMALIZE(T.Lighting(0.5)(planes)).flip(2))
    finally:
        rushlight.set_default_dtype(rushlight.float32)
    assert ours.dtype == dtype and rushlight.equal(ours, stepwise)


def test_hooks_and_subclasses_see_the_picture():
    shapes = []

    class Watching(T.Normalize):
        def forward(self, tensor):
            shapes.append(tensor.shape)
            return tensor

    hooked = T.Normalize(0, 1)
    hooked.register_forward_hook(lambda module, inputs, output: shapes.append(output.shape))
    for transform in hooked, Watching(0, 1):
        T.Compose([T.ToTensor(), transform])(PHOTO)
    assert shapes == [(3, 90, 120)] * 2


def test_lighting_adds_one_colour_with_the_covariance_of_its_components():
    lighting, black = T.Lighting(0.3, [2, 1], [[0.6, 0], [0.8, 0], [0, 1]]), rushlight.zeros(3, 1, 2)
    colors = seeded(lambda: np.stack([lighting(black).numpy() for _ in range(4000)]))[:, :, 0]
    np.testing.assert_array_equal(colors[..., 0], colors[..., 1])
    axes = 0.3 * np.array([[1.2, 0], [1.6, 0], [0, 1]])
    np.testing.assert_allclose(np.cov(colors[..., 0].T), axes @ axes.T, atol=0.015)
    with pytest.raises(RuntimeError, match="3 values, but the picture has 1 channels"):
        T.Lighting()(black[:1])


def test_resizing_gives_pillows_pixels():
    random = np.random.default_rng(0)
    for _ in range(150):
        height, width, *size = (int(side) for side in np.exp(random.triangular(0, 5.5, 6.2, 4)))
        image = Image.fromarray(random.integers(0, 256, (height, width, 3), dtype=np.uint8))
        image = image.convert(random.choice(["RGB", "L"]))
        chosen = int(random.choice([Image.BILINEAR, Image.BICUBIC, Image.LANCZOS]))
        assert F.resize(image, size, chosen) == image.resize(size[::-1], chosen), (image, size, chosen)


def test_a_seed_fixes_the_augmentation_of_a_pickled_pipeline():
    steps = [T.RandomResizedCrop(32), T.RandomCrop(40, pad_if_needed=True), T.RandomHorizontalFlip()]
    pipeline = T.Compose([*steps, T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)]), T.ToTensor(), T.Lighting()])
    first = seeded(pipeline, PHOTO)
    assert first.shape == (3, 40, 40) and first.is_contiguous()
    assert rushlight.equal(first, seeded(pickle.loads(pickle.dumps(pipeline)), PHOTO))
    assert not rushlight.equal(first, seeded(pipeline, PHOTO, seed=1))
    assert "\n    RandomHorizontalFlip(p=0.5)\n" in repr(pipeline)


def test_jitter_of_tensors_is_differentiable():
    planes = (F.to_tensor(PIXELS[:2, :3]).double() / 2 + 0.2).requires_grad_()
    assert rushlight.autograd.gradcheck(lambda x: seeded(T.ColorJitter(0.2, 0.2, 0.2, 0.3), x), planes)


def test_values_that_torchvision_would_spoil():
    assert F.to_pil_image(rushlight.tensor([[-0.1, 1.1]])).tobytes() == b"\x00\xff"
    assert F.to_tensor(Image.fromarray(np.array([[60000]], np.uint16))).item() == 60000
    assert F.adjust_hue(Image.new("RGBA", (1, 1), (255, 0, 0, 7)), 1 / 3).getpixel((0, 0)) == (0, 255, 0, 7)
    assert rushlight.equal(F.to_tensor(PIXELS[..., ::-1]), F.to_tensor(PHOTO).flip(0))
    assert F.crop(rushlight.ones(1, 4, 4), -9, 9, 2, 3).tolist() == [[[0] * 3] * 2]
    assert T.Grayscale(3)(rushlight.ones(1, 1, 1)).tolist() == [[[1]]] * 3


def test_pillow_is_loaded_on_first_use():
    code = "import sys, rushlight as r; r.vision.transforms.Resize(2)(r.ones(3, 4, 4)); sys.exit('PIL' in sys.modules)"
    succeeded(run_python("-c", code))
