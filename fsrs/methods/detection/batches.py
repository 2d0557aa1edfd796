"""The batches of one stage of a detector's training."""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from fsrs.data.stream import count_workers, stream
from fsrs.methods.detection.config import Stage
from fsrs.nn.boxes import Truth
from fsrs.nn.memo import Memo
from fsrs.nn.training import Job
from fsrs.samplers.augment import Floats
from fsrs.samplers.chips import Chips
from fsrs.samplers.crops import IGNORED, Crop, CropSampler, Views
from fsrs.seeds import derive_seed

KEPT_BYTES = 2**31


@dataclass(frozen=True)
class Batch:
    """Crops and support chips on the device, each with what the frozen parts made of them."""

    images: Tensor
    truths: list[Truth]
    memo: Memo
    chips: Tensor | None
    chip_memo: Memo

    @property
    def nbytes(self) -> int:
        maps = [each.value for each in (self.memo, self.chip_memo) if isinstance(each.value, list)]
        return self.images.nbytes + sum(level.nbytes for each in maps for level in each)


class Batches:
    """Draws batches by number, in worker processes beside a GPU or if the images outgrow memory.

    A stage with more steps than batches goes round them again. It then keeps each batch, as far
    as memory allows, so that the frozen parts see it once.
    """

    def __init__(
        self, sampler: CropSampler, stage: Stage, weights: Floats, chips: Chips | None, job: Job
    ) -> None:
        self.stage = stage
        self.job = job
        self.count = stage.batches or stage.steps
        self._work = partial(sampler.views, stage.batch, stage.crop, weights, chips, job.seed)
        here = job.runtime.device.type == "cpu" and sampler.fits_in_memory()
        self._workers = 0 if here else count_workers()
        self._views: Generator[Views] | None = None
        self._next: int | None = None
        self._kept: dict[int, Batch] = {}
        self._latest: Batch | None = None
        self._bytes = 0

        parts = ["backbone", "pyramid"] + ["rpn", "regions"] * (chips is None)
        leading = [part for i, part in enumerate(parts) if {*parts[: i + 1]} <= {*stage.frozen}]
        self._frozen = next((part for part in reversed(leading) if part != "rpn"), None)

    def current(self) -> Batch:
        """Return the batch of the job's present step."""
        number = self.job.step % self.count
        if self._latest is not None:
            self._bytes += self._latest.nbytes
            self._latest = None
        if number in self._kept:
            return self._kept[number]
        if self._views is None or number != self._next:
            self.close()
            self._views = stream(self._work, range(number, self.count), self._workers)
        self._next = number + 1
        batch = self._batch(next(self._views), number)
        if self.job.step + self.count < self.stage.steps and self._bytes < KEPT_BYTES:
            self._kept[number] = self._latest = batch
        return batch

    def close(self) -> None:
        """Stop the workers."""
        if self._views is not None:
            self._views.close()

    def _batch(self, views: Views, number: int) -> Batch:
        runtime = self.job.runtime
        seeded = partial(runtime.seeded, derive_seed(self.job.seed, "frozen", number))
        return Batch(
            images=runtime.batch([crop.pixels for crop in views.crops]),
            truths=[self._truth(crop) for crop in views.crops],
            memo=Memo(self._frozen, seeded),
            chips=runtime.batch(views.chips) if views.chips else None,
            chip_memo=Memo(self._frozen),
        )

    def _truth(self, crop: Crop) -> Truth:
        device = self.job.runtime.device
        boxes = torch.tensor(crop.boxes, dtype=torch.float32, device=device)
        labels = torch.tensor(crop.labels, device=device)
        used = labels != IGNORED
        return Truth(boxes[used], labels[used], boxes[~used])
