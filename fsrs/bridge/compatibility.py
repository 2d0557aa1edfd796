"""What torchmeta 1.8 expects of torch and torchvision, and they no longer have."""

from collections.abc import Sequence
from typing import Any, NoReturn

from torchvision.datasets import utils

from fsrs.errors import FsrsError


def import_torchmeta() -> None:
    """Import torchmeta, with the names and the method that it lacks."""
    for name in ("_get_confirm_token", "_save_response_content"):
        if not hasattr(utils, name):
            setattr(utils, name, _no_download)
    try:
        from torchmeta.utils.data.task import SubsetTask
    except ModuleNotFoundError as error:
        raise FsrsError(
            f"The bridge needs {error.name}. torchmeta pins an old torch, so install it with: "
            "pip install h5py ordered-set && pip install --no-deps torchmeta==1.8.0"
        ) from error
    SubsetTask.__getitems__ = _get_items


def _get_items(task: Any, indices: Sequence[int]) -> list[Any]:
    return [task[index] for index in indices]


def _no_download(*_: object) -> NoReturn:
    raise FsrsError("torchmeta can no longer download from Google Drive. Fetch the files by hand.")
