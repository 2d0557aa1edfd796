"""The software and hardware behind a record, without a path, a host or a user."""

import json
import platform
import re
import subprocess
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

import torch

from fsrs.nn.runtime import Runtime
from fsrs.registry import DISTRIBUTION

SOURCE_ROOT = Path(__file__).parents[2]
LIBRARIES = ("torch", "torchvision", "timm", "numpy", "pillow", "pycocotools")


def library_versions() -> dict[str, str]:
    """Return the versions of the libraries that can change a score."""
    return {name: version(name) for name in LIBRARIES}


def environment(runtime: Runtime) -> dict[str, Any]:
    """Describe this process for a record."""
    on_cuda = runtime.device.type == "cuda"
    return {
        "fsrs": version(DISTRIBUTION),
        "commit": _commit(),
        "python": platform.python_version(),
        **library_versions(),
        "system": platform.system(),
        "processor": _processor(),
        "threads": torch.get_num_threads(),
        "device": torch.cuda.get_device_name(runtime.device) if on_cuda else runtime.device.type,
        "precision": runtime.precision,
    }


def _commit() -> str | None:
    """Read the commit of a checkout, or of an installation from a git URL."""
    if (SOURCE_ROOT / ".git").exists():
        git = "git", "-C", str(SOURCE_ROOT)
        head = _output(*git, "rev-parse", "HEAD")
        edited = _output(*git, "status", "--porcelain", "fsrs")
        return head and head + ("-dirty" if edited else "")
    origin = json.loads(distribution(DISTRIBUTION).read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id")


def _processor() -> str:
    if platform.system() == "Darwin":
        return _output("sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.+)$", text, re.MULTILINE))
    if len(facts) < 3:
        return platform.processor() or platform.machine()
    return f"{facts['model name']} (family {facts['cpu family']}, model {facts['model']})"


def _output(*command: str) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except OSError, subprocess.CalledProcessError:
        return None
