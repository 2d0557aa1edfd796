"""A picture of a dataset, to see that its labels lie where they should."""

from itertools import chain, zip_longest

from PIL import Image

from fsrs.data.drawing import PALETTE, Mark, cell_side, draw, sheet
from fsrs.data.scenes import Dataset, Scene
from fsrs.data.tiling import cut
from fsrs.data.windows import Window

SCENES = 16
CHIPS = 64
VIEW = 1024
"""A longer scene is shown as a window of this side."""


def contact_sheet(dataset: Dataset) -> Image.Image:
    """Show the first images of each class in turn."""
    holders: dict[str, list[int]] = {name: [] for name in dataset.classes}
    for index, scene in enumerate(dataset.scenes):
        for name in {each.name for each in scene.objects}:
            holders[name].append(index)
    turns = chain(*zip_longest(*holders.values()), range(len(dataset.scenes)))
    chosen = [index for index in dict.fromkeys(turns) if index is not None]
    scenes = [dataset.scenes[index] for index in chosen[: SCENES if dataset.boxes else CHIPS]]
    side = cell_side(len(scenes))
    if not dataset.boxes:
        scenes.sort(key=lambda scene: scene.label)
        return sheet([(s.label, draw(s.picture.decode(), (), min(side, 200))) for s in scenes])
    colours = {name: PALETTE[i % len(PALETTE)] for i, name in enumerate(dataset.classes)}
    cells = []
    for scene in map(_view, scenes):
        first = {each.name: each for each in reversed(scene.objects)}
        marks = (Mark(o.box, colours[o.name], o.name * (first[o.name] is o)) for o in scene.objects)
        cells.append((scene.id, draw(scene.picture.decode(), marks, side)))
    return sheet(cells)


def _view(scene: Scene) -> Scene:
    size = scene.picture.verify()
    if max(size) <= 2 * VIEW:
        return scene
    box = scene.objects[0].box if scene.objects else (0, 0, *size)
    return cut(scene, [Window.centred(box, VIEW, size)])[0]
