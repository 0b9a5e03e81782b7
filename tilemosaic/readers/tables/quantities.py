"""What a column can hold, and the names and units under which people write it."""

import math
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import NamedTuple


class Reading(NamedTuple):
    """One way to understand a column's name."""

    rank: int  # of the spelling; a lower one wins
    unit: str  # a key of `Quantity.units`, or empty


@dataclass(frozen=True, eq=False)
class Quantity:
    name: str
    spellings: tuple[str, ...]  # patterns for `squeezed` names, the surest first
    units: Mapping[str, float] = field(default_factory=dict)  # in metres, degrees or seconds
    remarks: str = ""  # a pattern for words around the unit that change nothing

    def reading(self, heading: str) -> Reading | None:
        """How a column's name means this quantity, if it does."""
        name = squeezed(heading)
        for rank, pattern in enumerate(self._patterns):
            if match := pattern.fullmatch(name):
                return Reading(rank, match["unit"])
        return None

    @cached_property
    def _patterns(self) -> list[re.Pattern[str]]:
        remarks = f"(?:{self.remarks})*" if self.remarks else ""
        tail = f"{remarks}(?:in)?(?P<unit>{'|'.join(self.units)}|){remarks}"
        return [re.compile(f"(?:{spelling}){tail}") for spelling in self.spellings]


def squeezed(words: str) -> str:
    """Only the letters and digits, in lower case: `Lat. (deg)` becomes `latdeg`.

    A doubled word counts once, or `alt_m (m)` would be in millimetres.
    """
    plain = unicodedata.normalize("NFKD", words).casefold().replace("μ", "u")
    return "".join(word for word, _ in groupby(re.findall("[a-z0-9]+", plain)))


def _units(sizes: Mapping[str, float]) -> dict[str, float]:
    return {word: size for words, size in sizes.items() for word in words.split()}


_LENGTH = _units(
    {
        "m metre metres meter meters": 1,
        "km": 1e3,
        "cm": 1e-2,
        "mm": 1e-3,
        "ft foot feet": 0.3048,
        "usft ftus": 1200 / 3937,
    }
)
_ANGLE = _units({"deg degs degree degrees dd d": 1, "rad radian radians": 180 / math.pi})
_DURATION = _units(
    {
        "s sec secs second seconds": 1,
        "ms msec millis millisecond milliseconds": 1e-3,
        "us usec micros microsecond microseconds": 1e-6,
        "ns nsec nanos nanosecond nanoseconds": 1e-9,
    }
)

_VEHICLE = "vehicle|veh|rov|auv|usv|ship|vessel|boat|sonar|camera|cam|sensor"
_OF = f"(?:{_VEHICLE}|d?gps|gnss|rtk|usbl|ins|nav|pos|position|fix|field|utm|local)?"
_DATUM = r"wgs84|decimal|dec|dms|d+mm+|ddm|epsg\d+|utm\d*[a-z]?"
_ABOVE = "agl|above(?:the)?(?:ground|surface|seabed|seafloor|bottom|floor|bed)(?:level)?"
_STAMP = "time|timestamp|datetime"
_SENSOR = "sonar|camera|cam|sensor|gimbal"

# Hours ahead of UTC. Names with several meanings (CST, IST, BST, AST) are left out.
ZONE_HOURS = _units(
    {
        "utc gmt z zulu wet": 0,
        "cet mez": 1,
        "cest mesz eet": 2,
        "eest": 3,
        "awst sgt hkt": 8,
        "jst kst": 9,
        "aest": 10,
        "aedt": 11,
        "nzst": 12,
        "nzdt": 13,
        "edt": -4,
        "est cdt": -5,
        "mdt": -6,
        "mst pdt": -7,
        "pst akdt": -8,
        "akst": -9,
        "hst": -10,
    }
)
_ZONE = rf"(?:utc|gmt)\d{{0,4}}h?|[01]\d[03]0|{'|'.join(ZONE_HOURS)}"

FRAME = Quantity("frame", ("frames?(?:number|num|no|nr|index|idx|id)?",))
FILE = Quantity(
    "file",
    (
        "(?:image|img|photo|picture|source)?file(?:name|path)?",
        "(?:image|img|photo|picture|frame)(?:name|path)|image|img|photo|picture",
    ),
)
TIME = Quantity(
    "time",
    (
        f"(?:unix|posix|epoch)+(?:{_STAMP})?|(?:{_STAMP})(?:unix|posix|epoch)+",
        f"(?:{_OF}|utc|gmt|iso)(?:{_STAMP})|utc|stamp|datetimeoriginal|dateandtime",
        "t(?!z$|est$)|ts|seconds|elapsed(?:time)?",
    ),
    _DURATION,
    f"{_ZONE}|local|iso|8601|since1970|y+m+d+t?|h+m+s+",
)
DATE = Quantity(
    "date", (f"(?:{_OF}|utc|gmt)date(?:stamp)?",), remarks=f"{_ZONE}|local|[ymd]{{6,8}}"
)
TIME_ZONE = Quantity(
    "time zone",
    (
        "(?:timezone|tz)(?:offset|name)?|(?:utc|gmt)offset|offset(?:from|to)?utc|offsettime(?:original)?",
    ),
    _units({"h hr hrs hours": 3600, "min mins minutes": 60, "s sec seconds": 1}),
)
LATITUDE = Quantity(
    "latitude", (f"{_OF}lat(?:itude)?(?!(?:itude)?ns$)",), _ANGLE, f"{_DATUM}|[ns]|north|south"
)
LONGITUDE = Quantity(
    "longitude", (f"{_OF}(?:long?|lng|longitude)(?!ew$)",), _ANGLE, f"{_DATUM}|[ew]|east|west"
)
_AXIS = f"{_OF}(?:lat(?:itude)?|long?|longitude)(?:dec|decimal)?"
SIXTIETHS = (
    Quantity("minutes", (f"{_AXIS}m|(?:{_AXIS})?min(?:ute)?s?",), {"min": 1}),
    Quantity("seconds", (f"{_AXIS}s|(?:{_AXIS})?sec(?:ond)?s?",), {"sec": 1}),
)
NORTH_SOUTH = Quantity("N/S", (f"{_OF}lat(?:itude)?(?:ref|dir|direction|hem|hemisphere|ns)|ns",))
EAST_WEST = Quantity("E/W", (f"{_OF}long?(?:itude)?(?:ref|dir|direction|hem|hemisphere|ew)|ew",))
EASTING = Quantity("easting", (f"{_OF}[xy]?east(?:ings?)?x?", f"{_OF}[xe]"), _LENGTH, _DATUM)
NORTHING = Quantity("northing", (f"{_OF}[xy]?north(?:ings?)?y?", f"{_OF}[yn]"), _LENGTH, _DATUM)
HEADING = Quantity(
    "heading",
    (
        f"(?:{_OF}|true|compass|gyro|imu|mag|magnetic)(?:heading|hdg|hdt)",
        "compass|gyro|azimuth|gpsimgdirection",
        f"{_OF}yaw",
    ),
    _ANGLE,
    "true|t|mag|magnetic|cw|clockwise|fromnorth|fromtruenorth",
)
ALTITUDE = Quantity(
    "altitude",
    (
        f"(?:height|altitude|alt)?(?:{_ABOVE})|altimeter|dvl(?:altitude|alt)",
        f"(?:{_VEHICLE})?height|rel(?:ative)?(?:altitude|alt)",
        f"(?:{_VEHICLE})?(?:altitude|alt)",
    ),
    _LENGTH,
    _ABOVE,
)
PITCH, ROLL = (
    Quantity(name, (f"(?:{_SENSOR}){name}", name, f"(?:{_OF}|imu|ahrs){name}"), _ANGLE, "angle")
    for name in ("pitch", "roll")
)
DEPTH = Quantity("depth", (f"(?:{_SENSOR})depth", f"(?:{_VEHICLE})depth", "depth"), _LENGTH)
PLANE_ALTITUDE = Quantity("altitude", ("altitude|alt",), _LENGTH)
SEGMENT = Quantity("segment", ("segment",))
MATRIX = tuple(Quantity(f"m{i}{j}", (f"m{i}{j}",)) for i in range(3) for j in range(3))

# Ground control
POINT = Quantity(
    "point", ("(?:point|gcp|marker|target)(?:name|id|label|number|no)?", "name|label", "id|from")
)
PIXEL = tuple(
    Quantity(
        f"pixel's {axis}",
        (
            f"(?:pixel|pix|px|image|img|im){axis}|{axis}(?:pixels?|pix|px|image)|p{axis}|{others}",
            axis,
        ),
        remarks="pixels?|px",
    )
    for axis, others in (("x", "col(?:umn)?|u"), ("y", "row|v"))
)
HEIGHT = Quantity("height", ("height|elevation|elev|z|h", "altitude|alt"), _LENGTH)
SYSTEM = Quantity("coordinate system", ("crs|srs|epsg(?:code)?",))
ROLE = Quantity("role", ("(?:is)?check(?:point)?|role|use|usage", "type|kind"))
BAR_END = Quantity("bar's other end", ("to(?:point|name)?|(?:point|name)2|other(?:point|end)?",))
BAR_LENGTH = Quantity("bar's length", ("(?:bar)?length|distance",), _LENGTH)
