"""A wooden steamer, broken open on one side so that her mirror image is another picture."""

import numpy as np

LENGTH, BEAM = 9.0, 2.8
REACH = 5.5  # nothing of her lies further from her middle, in metres
_BOW_ANGLE = 0.35  # radians from the x axis towards the y axis


def wreck_height(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Metres above the sand, at positions in metres from her middle; 0 where there is nothing."""
    cos, sin = float(np.cos(_BOW_ANGLE)), float(np.sin(_BOW_ANGLE))
    ahead, port = cos * x + sin * y, cos * y - sin * x
    return np.maximum.reduce([*_hull(ahead, port), *_gear(ahead, port)])


def _hull(ahead: np.ndarray, port: np.ndarray) -> list[np.ndarray]:
    along = ahead / (LENGTH / 2)
    half_beam = BEAM / 2 * (1 - np.where(along > 0, 1, 0.4) * abs(along) ** 2.6)
    inboard = np.minimum(half_beam - abs(port), ahead + LENGTH / 2)
    inside = inboard > 0
    breach = (port < 0) & (abs(ahead - 0.9 - 0.4 * port) < 1.1)
    rib = _round(ahead % 0.36 - 0.18, 0.06)
    rib_ends = np.where(breach, -0.3 - 0.25 * np.sin(np.floor(ahead / 0.36) * 2.4), 0)
    deck = (ahead > 2.7 - 0.5 * port + 0.25 * np.sin(np.floor(port / 0.17) * 5)) | (
        ahead < -3.3 + 0.6 * port + 0.3 * np.sin(np.floor(port / 0.17) * 4)
    )
    return [
        0.26 * _round(inboard, 0.09) * ~breach,
        (0.08 + 0.05 * port**2) * rib * (inboard > rib_ends),
        0.15 * _round(port, 0.1) * inside,
        0.06 * _round(abs(port) - 0.55 * half_beam, 0.05) * inside * ~breach,
        (0.13 + 0.02 * _round(port % 0.17 - 0.085, 0.075)) * (deck & inside),
    ]


def _gear(ahead: np.ndarray, port: np.ndarray) -> list[np.ndarray]:
    def spar(start: complex, end: complex, radius: float) -> np.ndarray:
        offset = (ahead + 1j * port - start) / (end - start)
        distance = abs(offset - np.clip(offset.real, 0, 1)) * abs(end - start)
        return _round(distance, radius)

    def ring(centre: complex, radius: float, thickness: float) -> np.ndarray:
        return _round(abs(ahead + 1j * port - centre) - radius, thickness)

    hoops = 1 + 0.06 * _round(ahead % 0.4 - 0.2, 0.04)
    return [
        0.42 * _round(port - 0.15, 0.48) * (abs(ahead + 1.5) < 0.75) * hoops,  # boiler
        0.32 * spar(1.5 + 0.1j, -0.4 + 3.1j, 0.09),  # fallen mast
        0.2 * spar(-0.7 + 2.1j, 0.9 + 2.9j, 0.06),  # its yard
        0.2 * ring(-2.2 - 2.2j, 0.42, 0.06),  # flywheel
        0.15 * spar(-2.5 - 2.5j, -1.9 - 1.9j, 0.04),
        0.15 * spar(-2.5 - 1.9j, -1.9 - 2.5j, 0.04),
        0.24 * ring(3.5 + 0j, 0.14, 0.07),  # capstan
        0.08 * spar(0.3 - 2.3j, 1.9 - 2.7j, 0.07),  # planks from the breach
        0.1 * spar(1.5 - 2.2j, 2.7 - 1.8j, 0.06),
    ]


def _round(distance: np.ndarray, radius: float) -> np.ndarray:
    """The profile of a round timber: 1 on its axis, and 0 from `radius` on."""
    return np.sqrt(np.maximum(1 - (distance / radius) ** 2, 0))
