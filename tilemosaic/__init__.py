"""Sharp, measurable mosaics from imaging-sonar and camera surveys."""

from importlib import import_module
from typing import TYPE_CHECKING

from tilemosaic.errors import InputError

if TYPE_CHECKING:
    from tilemosaic.api.lazy import accumulate, refine
    from tilemosaic.api.live import LiveMosaic
    from tilemosaic.api.stored import add, register, resume, run
    from tilemosaic.geometry.poses import Poses
    from tilemosaic.output.comparison.compare import compare
    from tilemosaic.output.export import export
    from tilemosaic.output.findings.finding import Finding
    from tilemosaic.output.findings.listing import findings
    from tilemosaic.output.report import report
    from tilemosaic.output.viewer.server import serve
    from tilemosaic.readers.frames import Frames
    from tilemosaic.readers.opening import open_frames

__version__ = "0.2.0"
__all__ = [
    "Finding",
    "Frames",
    "InputError",
    "LiveMosaic",
    "Poses",
    "accumulate",
    "add",
    "compare",
    "export",
    "findings",
    "open_frames",
    "refine",
    "register",
    "report",
    "resume",
    "run",
    "serve",
]

# Imported on first use, so that `tilemosaic --help` answers at once.
_MODULES = {
    "geometry.poses": ["Poses"],
    "output.comparison.compare": ["compare"],
    "output.findings.finding": ["Finding"],
    "output.findings.listing": ["findings"],
    "output.viewer.server": ["serve"],
    "output.export": ["export"],
    "output.report": ["report"],
    "api.stored": ["add", "register", "resume", "run"],
    "api.lazy": ["accumulate", "refine"],
    "api.live": ["LiveMosaic"],
    "readers.frames": ["Frames"],
    "readers.opening": ["open_frames"],
}


def __getattr__(name: str) -> object:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
