"""Turn an image into a model's input."""

import io
from math import prod

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from harness.core.errors import InputError
from harness.networks.graph import ModelInput
from harness.networks.network import Array
from harness.networks.options import Preprocessing

MAX_PIXELS = 80_000_000
_CROP = 0.875
_USUAL_SIDE = 224
_IMAGENET_MEAN, _IMAGENET_SCALE = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_IMAGENET_REACH = 2  # A normalised pixel goes about this far each side of zero.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


def decode(content: bytes) -> Image.Image:
    """Return the image in a file, turned upright."""
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if prod(image.size) > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
        if image.mode.startswith(("I", "F")):
            raise ValueError("it is grey with more than 8 bits")
        ImageOps.exif_transpose(image, in_place=True)  # This also loads it.
        return image
    except UnidentifiedImageError:
        fix = f"give a .npy or .npz file, or an image in one of {', '.join(_FORMATS)}"
        raise InputError("it is neither NumPy's nor an image", fix) from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"the image cannot be used: {error}", "save it again") from None


class ImageFormat:
    """The steps from an image to one input of a model: the user's, with defaults for the rest."""

    def __init__(self, wanted: ModelInput, given: Preprocessing) -> None:
        shape, self._wanted = wanted.shape or (), wanted
        axis = next((at for at in (1, 3) if len(shape) == 4 and shape[at] in (1, 3)), None)
        is_float = wanted.dtype.kind == "f"
        normalises = given.mean is not None or given.scale is not None
        takes_pixels = wanted.dtype == np.uint8 and not normalises
        if axis is None or not (is_float or takes_pixels or wanted.grid):
            scaled = "" if axis is None else ", with no DequantizeLinear to give its scale"
            raise InputError(
                f"it is an image, and the model takes {wanted}{scaled}", "give a .npy file"
            )
        self._axis, self._grid = axis, None if is_float or takes_pixels else wanted.grid

        sides = shape[2:] if axis == 1 else shape[1:3]
        asked = given.size or (_USUAL_SIDE, _USUAL_SIDE)
        rows, columns = (a if isinstance(a, int) else b for a, b in zip(sides, asked, strict=True))
        if given.size not in (None, (rows, columns)):
            cause = f"--size is {asked[0]}x{asked[1]}, and the model takes {wanted}"
            raise InputError(cause, "leave it out, or give the model's own size")
        colours = int(shape[axis])
        if colours == 1 and (
            given.channel_order or 3 in map(len, (given.mean or (), given.scale or ()))
        ):
            raise InputError(
                f"the flags are for three colours, and the model takes {wanted}",
                "give one --mean and one --scale, and no --channel-order",
            )
        self.shape = shape[0] if isinstance(shape[0], int) else 1, rows, columns, colours
        """The size of the input, in NHWC order."""
        self._order = "grey" if colours == 1 else (given.channel_order or "rgb").upper()
        self._crop = given.crop or _CROP
        mean, scale = ((0.0,), (1.0,)) if takes_pixels else self._usual_normalisation()
        self._mean, self._scale = given.mean or mean, given.scale or scale

    def convert(self, image: Image.Image) -> Array:
        batch, rows, columns, colours = self.shape
        image, method = image.convert("L" if colours == 1 else "RGB"), Image.Resampling.BICUBIC
        if isinstance(self._crop, str):
            image = image.resize((columns, rows), method)
        else:
            image = ImageOps.fit(image, (columns, rows), method, bleed=(1 - self._crop) / 2)
        pixels = np.asarray(image).reshape(rows, columns, colours)
        values = (
            pixels[:, :, :: -1 if self._order == "BGR" else 1] - np.array(self._mean)
        ) / self._scale
        if self._grid:
            (scale, zero), limits = self._grid, np.iinfo(self._wanted.dtype.name)
            values = np.rint(values / scale + zero).clip(limits.min, limits.max)
        images: Array = np.moveaxis(values[None], 3, self._axis).repeat(batch, axis=0)
        return images.astype(self._wanted.dtype)

    def __str__(self) -> str:
        part = "stretched to" if isinstance(self._crop, str) else f"its middle {self._crop:.1%} as"
        mean, scale = (",".join(f"{x:g}" for x in each) for each in (self._mean, self._scale))
        steps = [f"{part} {self.shape[1]}x{self.shape[2]} {self._order}"]
        is_imagenet = sorted(self._mean + self._scale) == sorted(_IMAGENET_MEAN + _IMAGENET_SCALE)
        steps += ["normalised as for ImageNet"] if is_imagenet else []
        steps += [f"with --mean {mean} --scale {scale}"]
        if self._grid:
            steps += [
                "then quantised by the model's scale {:g} and zero point {}".format(*self._grid)
            ]
        return ", ".join(steps)

    def _usual_normalisation(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Return ImageNet's mean and scale for colour, and 0 to 1 for grey.

        An integer input that could not hold ImageNet's range gets the pixels spread over its own.
        """
        if self._grid:
            (scale, zero), limits = self._grid, np.iinfo(self._wanted.dtype.name)
            low, high = (limits.min - zero) * scale, (limits.max - zero) * scale
            if self._order == "grey" or min(-low, high) < _IMAGENET_REACH:
                return (-low * 255 / (high - low) + 0,), (255 / (high - low),)
        if self._order == "grey":
            return (0.0,), (255.0,)
        step = -1 if self._order == "BGR" else 1
        return _IMAGENET_MEAN[::step], _IMAGENET_SCALE[::step]
