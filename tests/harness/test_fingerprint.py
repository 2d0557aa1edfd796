import importlib
import sys

import pytest

from fsrs.harness.fingerprint import code_digest
from tests.helpers import write


@pytest.mark.parametrize(
    ("file", "text", "changes"),
    [
        ("pack/method.py", "from .parts import RATE\nclass M:\n    x = 2", True),
        ("pack/parts.py", "import helper\nRATE = 2", True),
        ("helper.py", "SIZE = 2", True),
        ("helper.py", '"""Words."""\n\nSIZE = (1)  # More words.', False),
        ("pack/unused.py", "X = 2", False),
    ],
)
def test_only_code_that_a_class_can_reach_counts(tmp_path, monkeypatch, file, text, changes):
    write("pack/__init__.py", "")
    write("pack/method.py", "from .parts import RATE\nclass M:\n    x = 1")
    write("pack/parts.py", "import helper\nRATE = 1")
    write("helper.py", "SIZE = 1")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        method = importlib.import_module("pack.method").M
        before = code_digest(method)
        write(file, text)
        assert (code_digest(method) != before) == changes
    finally:
        for name in ("pack", "pack.method", "pack.parts", "helper"):
            del sys.modules[name]


def test_code_without_a_file_is_never_taken_for_the_same():
    notebook = type("M", (), {"__module__": "notebook"})
    assert code_digest(notebook) != code_digest(notebook)
