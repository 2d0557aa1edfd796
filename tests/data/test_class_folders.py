import shutil
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import fsrs
from fsrs.data import eurosat, imagery, index, patternnet
from fsrs.data.bands import choose_bands
from fsrs.data.catalogue import load_dataset
from fsrs.data.imagery import resize
from fsrs.errors import FsrsError
from fsrs.files import file_digest
from tests.helpers import noise, write, write_folders, write_tiff


def identity(dataset):
    return sorted((each.id, each.label, each.picture.digest) for each in dataset.scenes)


def test_litter_and_wrappers_change_nothing():
    clean = write_folders("clean", {"caf\u00e9": 2, "b": 1})
    shutil.copytree(clean, "messy/zip/inner")
    Path("messy/zip/inner/caf\u00e9").rename("messy/zip/inner/cafe\u0301")
    for litter in ("b/._0.png", "b/Thumbs.db", "train.csv", ".ipynb_checkpoints/0.png"):
        write(Path("messy/zip/inner", litter), b"junk")
    write("messy/__MACOSX/b/0.png", b"junk")
    write("messy/metadata.xml", "<about/>")
    write("messy/label_map.json", {"b": 0})
    write("messy/zip/inner/preview.png", noise("preview"))
    Path("messy/zip/inner/b/loop").symlink_to(Path("messy").resolve())
    messy = load_dataset("messy")
    assert identity(messy) == identity(load_dataset(clean))
    assert "preview.png" in messy.notes[0]


def test_two_levels_give_categories_but_train_and_test_do_not():
    write_folders("set", {"train/ship/tug": 1, "test/ship/tug": 2, "train/car/van": 1})
    survey = fsrs.survey("set")
    assert survey["classes"] == {"tug": 3, "van": 1}
    assert survey["categories"] == {"tug": "ship", "van": "car"}


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["a"], "at least two"),
        (["a", "b/c"], "Arrange all"),
        (["a", "a/x", "b/c"], "Arrange all"),
        (["x/a", "y/a"], "under both"),
    ],
)
def test_an_ambiguous_layout_is_refused(folders, message):
    with pytest.raises(FsrsError, match=message):
        load_dataset(write_folders("set", dict.fromkeys(folders, 1)))


def test_the_index_spares_unchanged_files_and_notices_changed_ones(monkeypatch):
    root = write_folders("set", {"a": 2, "b": 1})
    monkeypatch.setattr(index, "SETTLED_SECONDS", 0)
    before, read = identity(load_dataset(root)), []
    monkeypatch.setattr(imagery, "file_digest", lambda path: read.append(path) or file_digest(path))
    assert (identity(load_dataset(root)), read) == (before, [])
    time.sleep(0.02)
    write(root / "a/1.png", noise("new", 8, 8))
    assert len(set(identity(load_dataset(root))) - set(before)) == len(read) == 1
    write(root / "b/0.png", (root / "b/0.png").read_bytes()[:99])
    with pytest.raises(FsrsError, match=r"b/0\.png"):
        load_dataset(root)


@pytest.mark.parametrize("bands", [1, 3, 13])
def test_pitfall_7_deep_values_and_bands_survive(bands):
    for name in "ab":
        write_tiff(f"set/{name}/0.tif", np.full((8, 8, bands), 3000, np.uint16))
    picture = load_dataset("set").scenes[0].picture
    np.testing.assert_array_equal(picture.decode(), np.full((8, 8, bands), 3000))
    np.testing.assert_array_equal(resize(picture.decode(), 5, 5), np.full((5, 5, bands), 3000))


def test_pitfall_8_b8a_is_last():
    for name in eurosat.CLASSES:
        pixels = np.tile(np.arange(1, 14, dtype=np.uint16), (4, 4, 1))
        write_tiff(f"data/eurosat-ms/ds/images/tif/{name}/{name}_1.tif", pixels)
    dataset = load_dataset("eurosat-ms")
    chosen = choose_bands(dataset, ["B8A", "b9", "B08"])
    assert chosen.scenes[0].picture.decode()[0, 0].tolist() == [13, 9, 8]
    assert (chosen.bands, chosen.partial) == (("B8A", "B09", "B08"), True)
    assert chosen.scenes[0].picture.digest != dataset.scenes[0].picture.digest
    with pytest.raises(FsrsError, match="'B13'"):
        choose_bands(dataset, ["B13"])


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (np.ones((4, 4, 2), np.uint16), "has 2 bands"),
        (np.full((4, 4, 5), np.nan, np.float32), "NaN"),
        (b"<VRTDataset rasterXSize='4' rasterYSize='4'/>", "Cannot read"),
    ],
)
def test_an_odd_tiff_is_named(odd, message):
    write_tiff("set/a/0.tif", np.ones((4, 4, 5), np.uint16))
    (write if isinstance(odd, bytes) else write_tiff)("set/b/odd.tif", odd)
    with pytest.raises(FsrsError, match=message) as caught:
        load_dataset("set")
    assert "odd.tif" in str(caught.value)


def test_published_splits():
    sizes = {name: len(set(novel) & set(eurosat.CLASSES)) for name, novel in eurosat.SPLITS.items()}
    assert sizes == {"1": 5, "2": 7, "3": 3, "5/5": 5, "3/7": 7, "7/3": 3}
    write_folders("data/patternnet/PatternNet/images", dict.fromkeys(patternnet.CLASSES, 1), "jpg")
    dataset = load_dataset("patternnet")
    assert (len(dataset.classes), len(dataset.splits["1"])) == (38, 19)
    assert not set(dataset.validation["1"]) & set(dataset.splits["1"])
    assert load_dataset(Path("data/patternnet")).splits == dataset.splits


def test_a_saved_archive_is_unpacked(monkeypatch):
    root = write_folders("2750", dict.fromkeys(eurosat.CLASSES, 1), "jpg")
    with zipfile.ZipFile(path := write("data/eurosat/EuroSAT.zip", b""), "w") as archive:
        for each in root.rglob("*.jpg"):
            archive.write(each)
    monkeypatch.setitem(vars(eurosat.RGB_ARCHIVE), "md5", file_digest(path, "md5"))
    assert identity(load_dataset("eurosat")) == identity(load_dataset(root))


def test_mtarsis_folders_are_mapped_and_its_scraps_are_left():
    names = ["B-1", "F-22", "type-14(F-22)", "type-21(t-43)", "type-3", "background1", "A"]
    root = write_folders("data/mtarsi/airplane-dataset-trans", dict.fromkeys(names, 1), "jpg")
    Image.fromarray(noise("png", 9, 9)).convert("RGBA").save(root / "B-1/1.jpg", "PNG")
    survey = fsrs.survey("mtarsi")
    assert survey["classes"] == {"B-1": 2, "F-22": 2, "T-43": 1}
    assert "A, background1, type-3" in survey["notes"][0]


def test_real_sets(real):
    survey = fsrs.survey(real("mtarsi-fixed"))
    assert (survey["images"], survey["classes"]["P-8"], len(survey["duplicates"])) == (2139, 12, 29)
    assert fsrs.survey(real("samples/patternnet"))["name"] == "patternnet"


def test_real_bands_give_the_rgb_sets_colours(real):
    dataset = choose_bands(load_dataset(real("samples/eurosat-ms")), ["B04", "B03", "B02"])
    for scene in dataset.scenes:
        rgb = Image.open(Path(real("eurosat"), "EuroSAT_RGB", scene.id).with_suffix(".jpg"))
        scaled = (scene.picture.decode() / 2750 * 255).clip(0, 255)
        np.testing.assert_allclose(scaled.mean((0, 1)), np.mean(rgb, (0, 1)), atol=2)
