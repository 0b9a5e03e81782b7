"""A sonar over a rough bed: beside the OpenCV script, and as the track grows tenfold."""

from functools import partial

from benchmarks import surveys
from benchmarks.compare import whole_sonar_job
from benchmarks.measure import fresh_run, paired

SHORT, LONG = 500, 5000


def growth():
    paths = [surveys.sonar(f"rough line {count}")[1] for count in (SHORT, LONG)]
    short, long = paired(*(partial(fresh_run, path) for path in paths), repeats=1)
    print(f"{SHORT:5} frames {short}\n{LONG:5} frames {long}")
    slower, larger = long.wall / short.wall, long.megabytes / short.megabytes
    print(f"{slower:.1f} times the time, {larger:.2f} times the memory")


if __name__ == "__main__":
    fresh_run(surveys.sonar(f"rough line {SHORT}")[1])  # fills the compiler's cache
    whole_sonar_job("rough large", known=False)
    growth()
