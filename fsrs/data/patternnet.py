"""PatternNet (Zhou, Newsam, Li and Shao, 2018)."""

from dataclasses import replace
from pathlib import Path

from fsrs.data.download import Archive
from fsrs.data.folders import fetch_folders
from fsrs.data.scenes import Dataset
from fsrs.errors import FsrsError, abridge

_NAMES = """
airplane baseball_field basketball_court beach bridge cemetery chaparral christmas_tree_farm
closed_road coastal_mansion crosswalk dense_residential ferry_terminal football_field forest
freeway golf_course harbor intersection mobile_home_park nursing_home oil_gas_field oil_well
overpass parking_lot parking_space railway river runway runway_marking shipping_yard solar_panel
sparse_residential storage_tank swimming_pool tennis_court transformer_station
wastewater_treatment_plant
"""
CLASSES = tuple(_NAMES.split())
IMAGES = 30_400
ARCHIVE = Archive(
    url="https://hf.co/datasets/torchgeo/PatternNet/resolve/"
    "2dbd901b00e301967a5c5146b25454f5d3455ad0/PatternNet.zip",
    md5="96d54b3224c5350a98d55d5a7e6984ad",
    filename="PatternNet.zip",
    folder="PatternNet",
    terms="PatternNet is for research. Cite Zhou, Newsam, Li and Shao, ISPRS Journal of "
    "Photogrammetry and Remote Sensing 145, 2018.",
)


def load_patternnet(folder: Path) -> Dataset:
    """PatternNet: 30,400 aerial scenes of 38 classes, split 19/19; downloads on first use."""
    folders = fetch_folders(folder, ARCHIVE)
    if foreign := sorted(set(folders.classes) - set(CLASSES)):
        raise FsrsError(f"{folder} has classes that PatternNet lacks: {abridge(foreign)}.")
    return as_patternnet(folders)


def as_patternnet(folders: Dataset) -> Dataset:
    """Give class folders PatternNet's name and split: every second class is novel."""
    named = replace(
        folders,
        name="patternnet",
        splits={"1": CLASSES[1::2]},
        validation={"1": CLASSES[2::6]},
    )
    return named.of_published(IMAGES)
