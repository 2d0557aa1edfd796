"""``fsrs fit``: a model from a user's labelled examples."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fsrs.data.bands import choose_bands
from fsrs.data.catalogue import load_dataset
from fsrs.data.object_crops import crop_objects
from fsrs.data.scenes import Dataset, Examples, count_objects
from fsrs.data.tiling import tile
from fsrs.errors import FsrsError, abridge
from fsrs.files import cache_root, require_writable
from fsrs.harness.cache import Entry
from fsrs.harness.fitting import Fitted, fit_base, fit_key
from fsrs.harness.setup import configure, load_method
from fsrs.listed import listed
from fsrs.mapping.examples import classifier_examples, detector_examples, longest_side
from fsrs.mapping.manifest import NAME, Manifest, Part
from fsrs.mapping.model import Model, learn_part, require_replaceable
from fsrs.methods.contract import Context
from fsrs.nn.runtime import Runtime
from fsrs.nn.storage import joined, under
from fsrs.progress import say
from fsrs.samplers.k_boxes import k_boxes, label_shots
from fsrs.samplers.tasks import Tasks
from fsrs.samplers.uniform import uniform

FOR_BOXES, FOR_IMAGES = "dinov2-det", "dinov2-proto"
BASE_SHOTS = 10
"""The boxes of each base class that join a detector's examples."""


def fit(
    examples: Path | str,
    out: Path | str | None = None,
    *,
    method: str | None = None,
    base: Path | str | None = None,
    bands: Sequence[str] = (),
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    data_dir: Path | None = None,
) -> Model:
    """Make a model of the classes in some labelled examples.

    Args:
        examples: Labels and images, in any format that `fsrs.survey` reads. All are used.
        out: The folder to save the model in.
        method: A method's name. Default: dinov2-det for boxes, dinov2-proto for class folders.
        base: A dataset or an earlier model to build on. A detector keeps its classes too.
        bands: The bands to read, by name or number.
        recipe: quick, standard or paper. Default: the base dataset's, or else standard.
        settings: Changes to the method's config.
        seed: Seeds the training.
        device: auto, cpu, cuda, cuda:N or mps.
        precision: auto, bfloat16 or float32.
        data_dir: The folder of named datasets. Default: ``FSRS_DATA``.

    Raises:
        FsrsError: If an option or the data is wrong. Nothing is written.
    """
    if folder := out and Path(out).expanduser():
        require_replaceable(folder)
    require_writable(cache_root(), "FSRS_CACHE")
    bands, runtime = listed(bands), Runtime.choose(device, precision)
    if base and (Path(base).expanduser() / NAME).is_file():
        earlier = Model.load(base, device, precision)
        if recipe or settings or method not in (None, earlier.manifest.method):
            raise FsrsError(f"{base} has its own method, recipe and settings. Leave those out.")
        bands = bands or earlier.manifest.preprocessing.bands
        model = _extend(earlier, choose_bands(load_dataset(examples, data_dir), bands), bands, seed)
    else:
        own = choose_bands(load_dataset(examples, data_dir), bands)
        other = load_dataset(base, data_dir) if base else None
        name = method or (FOR_BOXES if own.boxes else FOR_IMAGES)
        model = _create(name, own, other, bands, recipe, settings or {}, seed, runtime)
    if any(part.examples for part in model.manifest.parts):
        say("This method cannot save what it learns, so the model holds the example images.")
    if folder:
        model.save(folder)
    return model


def _create(
    name: str,
    own: Dataset,
    other: Dataset | None,
    bands: Sequence[str],
    recipe: str | None,
    settings: Mapping[str, Any],
    seed: int,
    runtime: Runtime,
) -> Model:
    recipe = recipe or (other or own).recipe
    method, _ = configure(load_method(name), recipe, (other or own).name, settings, runtime)
    if method.task == "detection":
        support, preprocessing = detector_examples(own, bands, None)
        base = _base_boxes(other) if other else support
        if other:
            support = _with_base_shots(support, base, seed)
            side = max(preprocessing.side, round(longest_side(support.scenes)))
            preprocessing = preprocessing.model_copy(update={"side": side})
    else:
        support, preprocessing = classifier_examples(own, bands)
        base = _base_tasks(other, own, bands, support)
        method.context = Context(own.bands, len(support.classes))
    say(f"Fitting {name} to {_counted(support)}, on {runtime.device} in {runtime.precision}.")
    entry = Entry(cache_root() / "fits" / fit_key(method, base, None, seed))
    weights = fit_base(method, base, seed, entry).tensors
    part, state = learn_part(Fitted(method, base.classes, weights, seed), support, seed)
    # The model holds the weights, and the folder that they came from is no one else's business.
    config = {
        key: Path(value).name if key.endswith("weights") and isinstance(value, str) else value
        for key, value in method.config.flat().items()
    }
    manifest = Manifest(
        method=name,
        task=method.task,
        classes=support.classes,
        threshold=method.threshold if method.task == "detection" else 0,
        preprocessing=preprocessing,
        pretraining=method.pretraining(),
        config=config,
        base_classes=base.classes,
        bands=method.context.bands,
        ways=method.context.ways,
        parts=(part,),
    )
    return Model(manifest, joined({"base": weights, 0: state}), runtime)


def _extend(earlier: Model, own: Dataset, bands: Sequence[str], seed: int) -> Model:
    """Adapt an earlier model's base again. A detector keeps the parts that know other classes."""
    manifest = earlier.manifest
    kept: list[tuple[Part, Mapping[str, Any]]] = []
    if manifest.task == "detection":
        support, preprocessing = detector_examples(own, bands, manifest.preprocessing)
        for number, part in enumerate(manifest.parts):
            replaced = tuple(n for n in part.classes if n in part.replaced + support.classes)
            if replaced != part.classes:
                kept.append(
                    (part.model_copy(update={"replaced": replaced}), under(earlier.tensors, number))
                )
    else:
        _require_bands(own, manifest.bands, "the earlier model")
        support, preprocessing = classifier_examples(own, bands)
    say(f"Fitting {manifest.method} to {_counted(support)}.")
    parts, states = zip(*kept, learn_part(earlier.fitted, support, seed), strict=True)
    classes = tuple(sorted({name for part in parts for name in part.classes}))
    changes = {"classes": classes, "parts": parts, "preprocessing": preprocessing, "weights": None}
    tensors = joined({"base": under(earlier.tensors, "base"), **dict(enumerate(states))})
    return Model(manifest.model_copy(update=changes), tensors, earlier.fitted.runtime)


def _base_boxes(dataset: Dataset) -> Examples:
    scenes = sorted((s for s in dataset.scenes if s.id not in dataset.test), key=lambda s: s.id)
    if not (dataset.boxes and (classes := tuple(sorted(count_objects(scenes))))):
        raise FsrsError(f"{dataset.name} has no boxes to train on. Choose another --base.")
    if tiling := dataset.tiling:
        scenes = [patch for scene in scenes for patch in tile(scene, tiling)]
    return Examples(classes, tuple(scene.keep(classes) for scene in scenes))


def _with_base_shots(own: Examples, base: Examples, seed: int) -> Examples:
    drawn = k_boxes(base, (), BASE_SHOTS, seed)
    shots = label_shots(base.scenes, {n: drawn[n] for n in drawn if n not in own.classes}, ())
    classes = tuple(sorted({*own.classes, *base.classes}))
    return Examples(classes, own.scenes + shots.scenes, own=own.classes)


def _base_tasks(
    other: Dataset | None, own: Dataset, bands: Sequence[str], support: Examples
) -> Tasks:
    ways = len(support.classes)
    if other is None:
        return Tasks(support.classes, support.scenes, uniform, ways, {}, own=support.classes)
    other = choose_bands(other, bands if own.bands != other.bands else ())
    _require_bands(own, other.bands, other.name)
    scenes = tuple(sorted(crop_objects(other).scenes, key=lambda scene: scene.id))
    return Tasks(tuple(sorted(count_objects(scenes))), scenes, uniform, ways, other.categories)


def _require_bands(own: Dataset, bands: Sequence[str], owner: str) -> None:
    if len(own.bands) != len(bands) or (own.bands[0] == "red") != (bands[0] == "red"):
        raise FsrsError(
            f"The examples have the bands {' '.join(own.bands)}, but {owner} has "
            f"{' '.join(bands)}. Choose the same with --bands, or drop --base."
        )


def _counted(support: Examples) -> str:
    counts = count_objects(support.scenes)
    return abridge((f"{counts[name]} × {name}" for name in support.own), 20)
