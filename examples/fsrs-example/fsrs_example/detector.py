"""A detector plugin: TFA's cosine classifier, with proposals and regions fine-tuned too."""

from collections.abc import Collection

from fsrs.methods.detection.transfer import CosineHead, TransferConfig, TransferDetector
from fsrs.nn.faster_rcnn import FasterRCNN


class CosineRCNN(TransferDetector[TransferConfig]):
    """Detector: fine-tunes all but the backbone, under a cosine classifier.

    It changes nothing before fine-tuning, so it shares TFA's cached base model.
    """

    config_class = TransferConfig

    def retool(self, model: FasterRCNN, novel: Collection[str]) -> None:
        model.head = CosineHead.replacing(model.head, self.config.roi)
