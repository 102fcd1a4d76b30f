"""The colour and sharpness changes of each augmentation policy."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from slideline.slides.stains import HED_FROM_RGB, RGB_FROM_HED, legacy_hed, legacy_rgb, mix_densities

HED_GAINS = np.linspace(0.95, 1.05, 11)
HED_BIAS = 0.01


def _levels(image: np.ndarray) -> np.ndarray:
    return np.clip(image + 0.5, 0, 255).astype(np.uint8)


def _blur_or_noise(image: np.ndarray, random: Generator) -> np.ndarray:
    width, height = random.choice([3, 5], 2).tolist()
    match random.integers(6):
        case 0:
            return cv2.GaussianBlur(image, (width, height), 0)
        case 1:
            return cv2.medianBlur(image, width)
        case 2:
            return _levels(image + random.standard_normal(image.shape, np.float32))
    return image


def _shift_hue(image: np.ndarray, random: Generator) -> np.ndarray:
    hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0].astype(np.int16) + random.integers(-8, 9)) % 180
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)


def _scale_saturation(image: np.ndarray, random: Generator) -> np.ndarray:
    grey = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    gain = random.uniform(0.8, 1.2)
    return cv2.addWeighted(image, gain, grey, 1 - gain, 0)


def _shift_brightness(image: np.ndarray, random: Generator) -> np.ndarray:
    return cv2.addWeighted(image, 1, image, 0, random.uniform(-26, 26))


def _scale_contrast(image: np.ndarray, random: Generator, spread: float) -> np.ndarray:
    gain = random.uniform(1 - spread, 1 + spread)
    return cv2.transform(image, np.c_[np.eye(3) * gain, np.array(cv2.mean(image)[:3]) * (1 - gain)])


def _jitter(image: np.ndarray, random: Generator, contrast_spread: float) -> np.ndarray:
    steps: list[Callable[[np.ndarray, Generator], np.ndarray]] = [
        _shift_hue,
        _scale_saturation,
        _shift_brightness,
        partial(_scale_contrast, spread=contrast_spread),
    ]
    for index in random.permutation(len(steps)):
        image = steps[index](image, random)
    return image


def standard(image: np.ndarray, random: Generator) -> np.ndarray:
    return _jitter(_blur_or_noise(image, random), random, contrast_spread=0.25)


def hed_linear(image: np.ndarray, random: Generator) -> np.ndarray:
    hed = legacy_hed(_blur_or_noise(image, random))
    gain, bias = random.choice(HED_GAINS, 3), random.uniform(-HED_BIAS, HED_BIAS, 3)
    return _jitter(legacy_rgb(hed * gain.astype(np.float32) + bias.astype(np.float32)), random, contrast_spread=0.2)


def strong_stain(image: np.ndarray, random: Generator) -> np.ndarray:
    """Another laboratory: the amount and hue of each stain, then the scanner's tone, focus and compression."""
    amounts = np.exp(random.uniform(-0.35, 0.35, 3) + random.uniform(-0.15, 0.15))
    hues = RGB_FROM_HED + random.normal(0, 0.06, (3, 3))
    image = mix_densities(image, HED_FROM_RGB @ np.diag(amounts) @ hues)

    tone = (np.arange(256)[:, None] / 255) ** np.exp(random.uniform(-0.2, 0.2))
    black = random.uniform(-12, 20)
    white = 255 * random.uniform(0.92, 1.06) * random.uniform(0.98, 1.02, 3)
    image = cv2.LUT(image, _levels(black + tone * (white - black))[None])

    focus = random.random()
    if focus < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.3, 0.9))
    elif focus < 0.6:
        sharpening = random.uniform(0, 0.8)
        image = cv2.addWeighted(image, 1 + sharpening, cv2.GaussianBlur(image, (3, 3), 0), -sharpening, 0)
    if random.random() < 0.35:
        _, encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(50, 96))])
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    return image


def other_exposure(image: np.ndarray, random: Generator) -> np.ndarray:
    gamma, contrast = np.exp(random.uniform([-0.3, -0.35], [0.3, 0.25]))
    tone, middle = ((levels / 255) ** gamma for levels in (np.arange(256), np.mean(cv2.mean(image)[:3])))
    return cv2.LUT(image, _levels(255 * random.uniform(0.78, 1.08) * (middle + contrast * (tone - middle))))


POLICIES: dict[str, Callable[[np.ndarray, Generator], np.ndarray]] = {
    "none": lambda image, random: image,
    "standard": standard,
    "hed-linear": hed_linear,
    "strong-stain": strong_stain,
}
