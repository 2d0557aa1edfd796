"""MTARSI (Wu et al., 2020)."""

import re
from pathlib import Path

from fsrs.data.folders import labelled_folders
from fsrs.data.listing import Listing, list_images
from fsrs.data.scenes import Dataset
from fsrs.errors import FsrsError, abridge

_NAMES = """
A-10 A-26 B-1 B-2 B-29 B-52 Boeing C-130 C-135 C-17 C-21 C-5 E-3 F-16 F-22 KC-10 P-63 T-43 T-6 U-2
"""
CLASSES = tuple(_NAMES.split())
IMAGES = 9_385
FOLDER = "airplane-dataset-trans"


def load_mtarsi(folder: Path) -> Dataset:
    """MTARSI: 9,385 images of 20 aircraft types, for --test-dataset; downloaded by hand."""
    return read_mtarsi(folder, list_images(folder))


def read_mtarsi(top: Path, listing: Listing) -> Dataset:
    """Read the folders named for an aircraft, as ``B-1`` or ``type-12(C-21)``."""
    known = {name.casefold(): name for name in CLASSES}
    aircraft = {
        each: re.sub(r"^type-\d+\((.*)\)$", r"\1", each.name).casefold() for each in listing
    }
    classes = {folder: known[name] for folder, name in aircraft.items() if name in known}
    if not classes:
        raise FsrsError(
            f"MTARSI is not in {top}. Download it from doi.org/10.5281/zenodo.3464319, and unpack "
            f"it there, as {top / FOLDER}."
        )
    notes = []
    if unread := [folder.name for folder in listing if folder not in classes]:
        notes.append(f"Folders that name no MTARSI class are not read: {abridge(unread, 10)}.")
    categories = dict.fromkeys(classes.values(), "Airplane")
    return labelled_folders("mtarsi", listing, classes, categories, notes).of_published(IMAGES)
