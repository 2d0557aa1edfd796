import json
from pathlib import Path

import pytest

from fsrs.data.catalogue import load_dataset
from fsrs.data.coco import CocoFile
from fsrs.errors import FsrsError
from tests.helpers import coco, scene, write, write_coco

SCENES = [scene("a", "ship", "plane"), scene("b"), scene("c", "plane"), scene("d", "ship")]
CLASSES = ["plane", "ship"]


def edited(change):
    path = write_coco("set/labels.json", SCENES, CLASSES)
    content = json.loads(path.read_text())
    change(content)
    return write(path, content)


@pytest.mark.parametrize(
    ("file", "images", "source"),
    [
        ("set/labels.json", ".", "set/labels.json"),
        ("set/labels.json", "images", "set"),
        ("set/annotations/instances_default.json", "../images/default", "set"),
    ],
)
def test_one_file_in_common_layouts(file, images, source):
    write_coco(file, SCENES[::-1], CLASSES, images)
    dataset = load_dataset(source)
    assert [each.objects for each in dataset.scenes] == [each.objects for each in SCENES]
    assert dataset.test == {"d.png"}


def test_train_and_test_files_join_classes_by_name():
    write_coco("set/train/_annotations.coco.json", SCENES[:3], CLASSES)
    write_coco("set/valid/_annotations.coco.json", SCENES[3:], CLASSES[::-1])
    dataset = load_dataset("set")
    assert dataset.test == {"test/d.png"}
    assert [each.objects for each in dataset.scenes] == [each.objects for each in SCENES]


def test_several_files_without_roles_are_ambiguous():
    for name in ("one", "contest"):
        write_coco(f"set/{name}.json", SCENES, CLASSES)
    with pytest.raises(FsrsError, match=r"contest\.json, one\.json"):
        load_dataset("set")


def test_another_machines_paths_and_ids_as_text():
    def change(content):
        for image in content["images"]:
            image.update(id=str(image["id"]), file_name=rf"C:\Users\me\{image['file_name']}")

    assert [each.id for each in load_dataset(edited(change)).scenes] == [
        f"{each.id}.png" for each in SCENES
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.pop("categories"), "categories"),
        (lambda c: c["annotations"][1].update(bbox=[1, 2, 3]), r"\['annotations'\]\[1\]\['bbox'\]"),
        (lambda c: c["annotations"][0].update(bbox=[1, 2, 3, float("nan")]), "finite"),
        (lambda c: c["annotations"][0].update(category_id=9), "category_id 9"),
        (lambda c: c["annotations"][0].update(image_id=9), "image_id 9"),
        (lambda c: c["images"][1].update(id=0), "repeats the image id 0"),
        (lambda c: c["images"][1].update(file_name="a.png"), "twice"),
        (lambda c: c["images"][1].update(file_name="gone.png"), r"gone\.png"),
        (lambda c: c["images"][1].update(width=128, height=128), "resized or rotated"),
    ],
)
def test_faults_are_named(change, message):
    with pytest.raises(FsrsError, match=message):
        load_dataset(edited(change))


def test_a_whole_file_of_detections_joins_by_name():
    truth = CocoFile(write("truth.json", coco(SCENES, CLASSES)))
    theirs = coco(SCENES[::-1], CLASSES[::-1])
    theirs["annotations"] = [each | {"score": 0.5} for each in theirs["annotations"]]
    detections = truth.read_detections(write("found.json", theirs))
    assert [each.labels.tolist() for each in detections] == [[1, 0], [], [0], [1]]


def test_a_real_file(real):
    file = CocoFile(Path(real("samples/nwpu-coco.json")))
    assert (len(file.images), sum(map(len, file.objects.values()))) == (650, 3921)
