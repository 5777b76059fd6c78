"""A task of your own, which the command trains when it is given this file.

An encoder turns an image of a digit into a short code. From that code a classifier names the digit, and a
decoder redraws the image. The three models train together. `custom_task.rs` is the same task in Rust.

    sinnet train examples/custom_task/config.cfg --code examples/custom_task.py --output model
    sinnet evaluate model examples/digits.csv --code examples/custom_task.py
    sinnet predict model examples/digits.csv --code examples/custom_task.py
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sinnet
from sinnet.api import CategoricalCrossentropy, L2Distance, Model
from sinnet.tasks import Example, Input, Metric, TaskState, TrainingData
from sinnet.types import Floats2d

PIXELS = 64


@dataclass
class Image:
    """A row of the CSV file: 64 pixels, and then the digit if it is known."""

    pixels: list[float]
    digit: int | None


def parse(row: str, input: Input) -> Image:
    cells = row.split(",")
    if len(cells) not in (PIXELS, PIXELS + 1):
        raise input.error(f"expected {PIXELS} pixels and a digit, got {len(cells)} cells")
    try:
        pixels = [float(cell) for cell in cells[:PIXELS]]
        digit = int(cells[PIXELS]) if len(cells) > PIXELS else None
    except ValueError as error:
        raise input.error(str(error)) from None
    return Image(pixels, digit)


@sinnet.registry.tasks("digits_autoencoder")
class DigitsAutoencoder(sinnet.Task[Image]):
    main_score = Metric("accuracy", is_fraction=True)

    def __init__(self, model: dict[str, Model[Floats2d, Floats2d]], reconstruction_weight: float = 1.0):
        """`model` has the sections under `[model]`, and `reconstruction_weight` is a key of `[task]`."""
        self.encoder = model["encoder"]
        self.classifier = model["classifier"]
        self.decoder = model["decoder"]
        self.reconstruction_weight = reconstruction_weight
        # It is learnt from the training data, so it must be saved.
        self.max_pixel = 1.0

    def models(self) -> list[Model[Floats2d, Floats2d]]:
        return [self.encoder, self.classifier, self.decoder]

    def read(self, input: Input) -> Iterator[Example[Image]]:
        next(input, None)  # the header
        for row in input:
            image = parse(row, input)
            if image.digit is None:
                raise input.error("the digit is missing")
            yield Example(image, fingerprint=row)

    def initialize(self, data: TrainingData[Image]) -> None:
        self.max_pixel = max(1.0, *(max(image.pixels) for image in data.train))

        # One image is enough for the models to infer their widths.
        pixels = self.to_matrix(data.train[:1])
        self.encoder.initialize(X=pixels)
        codes = self.encoder.predict(pixels)
        self.classifier.initialize(X=codes)
        self.decoder.initialize(X=codes, Y=pixels)

    def update(self, batch: list[Image]) -> dict[str, float]:
        pixels = self.to_matrix(batch)
        digits = [image.digit for image in batch]

        codes, backprop_encoder = self.encoder.begin_update(pixels)
        probabilities, backprop_classifier = self.classifier.begin_update(codes)
        redrawn, backprop_decoder = self.decoder.begin_update(codes)
        d_probabilities, digit_loss = CategoricalCrossentropy()(probabilities, digits)
        d_redrawn, pixel_loss = L2Distance()(redrawn, pixels)

        # Both heads read the codes, so the encoder gets the sum of their gradients.
        d_codes = backprop_classifier(d_probabilities)
        d_codes = d_codes + backprop_decoder(d_redrawn * self.reconstruction_weight)
        backprop_encoder(d_codes)
        return {"digit": digit_loss, "pixels": pixel_loss}

    def evaluate(self, examples: list[Image]) -> dict[str, float]:
        pixels = self.to_matrix(examples)
        codes = self.encoder.predict(pixels)
        guesses = self.classify(codes)
        right = sum(guess == image.digit for guess, image in zip(guesses, examples, strict=True))
        pixel_error = abs(self.decoder.predict(codes) - pixels).mean()
        return {"accuracy": right / len(examples), "pixel_error": float(pixel_error)}

    def predict(self, input: Input) -> Iterator[str]:
        """A line with the digit of each row."""
        for index, row in enumerate(input):
            # A file has a header, but the rows that a predictor passes on have none.
            if index == 0 and row[:1].isalpha():
                continue
            codes = self.encoder.predict(self.to_matrix([parse(row, input)]))
            yield str(self.classify(codes)[0])

    def save(self) -> TaskState:
        return TaskState(fields={"max_pixel": self.max_pixel})

    def load(self, state: TaskState) -> None:
        self.max_pixel = state.fields["max_pixel"]

    def to_matrix(self, images: list[Image]) -> Any:
        """An `(images, 64)` matrix of values from 0 to 1, on the models' device."""
        return self.encoder.ops.asarray2f([image.pixels for image in images]) / self.max_pixel

    def classify(self, codes: Floats2d) -> list[int]:
        """The likeliest digit for each row of `codes`."""
        digits: list[int] = self.classifier.predict(codes).argmax(axis=1).tolist()
        return digits
