import pytest

import fsrs
from fsrs.data.catalogue import load_dataset
from fsrs.errors import FsrsError
from tests.helpers import noise, write, write_nwpu


@pytest.mark.parametrize(
    "text",
    [
        "(1,2),(30,40),1\n(5,6),(20,21),10\n",
        "(  1,  2),( 30, 40),1 \r\n\r\n(5,6),(20,21),10",
        "\ufeff(1.0, 2), (30, 40), 1\r(5,6),(20,21),10\r\r",
    ],
)
def test_labels_as_they_are_really_saved(text):
    (scene,) = load_dataset(write_nwpu("copy", {"001": text})).scenes
    assert [each[:2] for each in scene.objects] == [
        ("airplane", (1, 2, 30, 40)),
        ("vehicle", (5, 6, 20, 21)),
    ]


@pytest.mark.parametrize("line", ["(1,2),(3,4),11", "(1,2),(3,4),0", "(1,2),(3", "plane"])
def test_a_bad_line_is_named(line):
    with pytest.raises(FsrsError, match=r"001\.txt, line 2"):
        load_dataset(write_nwpu("copy", {"001": f"(1,2),(3,4),1\n{line}"}))


def test_split_litter_and_negatives():
    root = write_nwpu("data/nwpu", {f"{n:03}": "(1,2),(30,40),2" for n in range(1, 10)})
    write(root / "ground truth" / "._001.txt", b"\x00\x05\x16\xff")
    write(root.parent / "__MACOSX" / root.name / "ground truth" / "._001.txt", b"\xff")
    write(root / "negative image set" / "001.jpg", noise("negative"))
    dataset = load_dataset("nwpu")
    assert (len(dataset.scenes), dataset.test, dataset.partial) == (9, {"004", "008"}, True)


def test_pitfall_11_flat_boxes_are_dropped_and_their_file_named(capsys):
    text = "(5,2),(5,40),1\n(1,2),(30,40),1\n(70,70),(90,90),1"
    (scene,) = load_dataset(write_nwpu("copy", {"007": text})).scenes
    assert scene.boxes_of("airplane") == [(1, 2, 30, 40)]
    assert "2, in ground truth/007.txt" in capsys.readouterr().err


@pytest.mark.parametrize("lost", ["positive image set/002.jpg", "ground truth/002.txt"])
def test_a_missing_file_is_named(lost):
    root = write_nwpu("copy", {"001": "", "002": ""})
    (root / lost).unlink()
    with pytest.raises(FsrsError, match=lost[-7:]):
        load_dataset(root)


def test_a_truncated_image_is_named():
    path = write_nwpu("copy", {"001": ""}) / "positive image set" / "001.jpg"
    write(path, path.read_bytes()[:-500])
    with pytest.raises(FsrsError, match=r"001\.jpg.*truncated"):
        load_dataset("copy")


def test_duplicates_are_reported_and_kept():
    images = write_nwpu("copy", dict.fromkeys(["001", "002", "003"], "")) / "positive image set"
    write(images / "003.jpg", (images / "001.jpg").read_bytes())
    survey = fsrs.survey("copy")
    assert (survey["images"], survey["duplicates"]) == (3, [["001", "003"]])


def test_real_counts_are_the_published_ones(real):
    survey = fsrs.survey("nwpu", real("nwpu").parent)
    assert (survey["images"], survey["test_images"], survey["partial"]) == (650, 162, False)
    assert list(survey["classes"].values()) == [757, 302, 655, 390, 524, 159, 163, 224, 124, 598]
