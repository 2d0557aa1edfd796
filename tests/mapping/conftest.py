import numpy as np
import pytest

import fsrs
from fsrs.data.imagery import ArrayPicture
from fsrs.data.scenes import Object, Scene
from tests import exports
from tests.helpers import painted


@pytest.fixture
def blobs(plugins):
    """A saved model that finds bright patches, from an example of 40 pixels at half a metre."""
    box = (20, 20, 60, 60)
    one = Scene("a", ArrayPicture(painted(np.array([box]), 100, 100)), (Object("ship", box),))
    exports.qgis("examples", [one])
    fsrs.fit("examples", "model", method="blobs")
    return "model"
