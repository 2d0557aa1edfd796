"""EuroSAT, in RGB and in 13 bands (Helber, Bischke, Dengel and Borth, 2019)."""

from dataclasses import replace
from pathlib import Path

from fsrs.data.download import Archive
from fsrs.data.folders import fetch_folders
from fsrs.data.imagery import RGB
from fsrs.data.scenes import Dataset
from fsrs.errors import FsrsError, abridge

_UNSEEN = ("HerbaceousVegetation", "Industrial", "PermanentCrop", "River", "SeaLake")
CLASSES = tuple(sorted(("AnnualCrop", "Forest", "Highway", "Pasture", "Residential", *_UNSEEN)))
_BY_SHARE = {
    "5/5": _UNSEEN,
    "3/7": (*_UNSEEN, "Highway", "Pasture"),
    "7/3": ("HerbaceousVegetation", "PermanentCrop", "SeaLake"),
}
SPLITS = {str(number): novel for number, novel in enumerate(_BY_SHARE.values(), 1)} | _BY_SHARE
VALIDATION = dict.fromkeys(("1", "5/5", "3", "7/3"), ("AnnualCrop", "Highway", "Pasture"))
BANDS = (*(f"B{number:02}" for number in range(1, 13)), "B8A")
"""In the files' order, which puts B8A last."""
IMAGES = 27_000

_TERMS = "EuroSAT is under the MIT licence. Cite Helber et al., IEEE JSTARS 12, 2019."
RGB_ARCHIVE = Archive(
    url="https://huggingface.co/datasets/torchgeo/eurosat/resolve/"
    "c877bcd43f099cd0196738f714544e355477f3fd/EuroSAT.zip",
    md5="c8fa014336c82ac7804f0398fcb19387",
    filename="EuroSAT.zip",
    folder="2750",
    terms=_TERMS,
)
BANDS_ARCHIVE = Archive(
    url="https://hf.co/datasets/torchgeo/eurosat/resolve/"
    "1ce6f1bfb56db63fd91b6ecc466ea67f2509774c/EuroSATallBands.zip",
    md5="5ac12b3b2557aa56e1826e981e8e200e",
    filename="EuroSATallBands.zip",
    folder="ds",
    terms=_TERMS,
)


def load_eurosat(folder: Path) -> Dataset:
    """EuroSAT: 27,000 RGB Sentinel-2 patches of 10 land uses; downloads on first use."""
    return _load(folder, RGB_ARCHIVE, "eurosat")


def load_eurosat_ms(folder: Path) -> Dataset:
    """EuroSAT with all 13 bands, which --bands chooses by name; downloads on first use."""
    return _load(folder, BANDS_ARCHIVE, "eurosat-ms")


def as_eurosat(folders: Dataset) -> Dataset | None:
    """Give class folders EuroSAT's name, splits and bands, if they hold its classes."""
    rgb = folders.bands == RGB
    if folders.classes != CLASSES or not (rgb or len(folders.bands) == len(BANDS)):
        return None
    named = replace(
        folders,
        name="eurosat" if rgb else "eurosat-ms",
        splits=SPLITS,
        validation=VALIDATION,
        bands=RGB if rgb else BANDS,
    )
    return named.of_published(IMAGES)


def _load(folder: Path, archive: Archive, name: str) -> Dataset:
    folders = fetch_folders(folder, archive)
    dataset = as_eurosat(folders)
    if dataset is None or dataset.name != name:
        raise FsrsError(
            f"{folder} does not hold {name}: it has {len(folders.bands)} bands and the classes "
            f"{abridge(folders.classes, 12)}. Move it away to download {name}."
        )
    return dataset
