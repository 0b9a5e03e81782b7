from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pynmea2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tilemosaic.errors import InputError
from tilemosaic.readers.tables import read_navigation

START = 1_750_000_000  # 2025-06-15 15:06:40 UTC
MIDNIGHT = 1_750_032_000  # the next


def nmea(*sentences):
    return "".join(f"${s}*{pynmea2.NMEASentence.checksum(s):02X}\r\n" for s in sentences)


NMEA = nmea(
    "GPGGA,235958,0100.0,N,00100.0,E,0,00,,,M,,M,,",
    "GPGGA,235959.5,3330.0,S,07015.0,W,1,08,0.9,545.4,M,46.9,M,,",
    "HEHDT,271.5,T",
    "GPRMC,000000.5,A,3336.0,S,07015.0,W,0.5,84.4,160625,,",
)
GPX = """<?xml version="1.0"?><gpx version="1.1" xmlns="http://www.topografix.com/GPX/1/1">
<trk><trkseg><trkpt lat="-33.5" lon="-70.25"><ele>9</ele><time>2025-06-15T23:59:59.5Z</time></trkpt>
<trkpt lat="-33.6" lon="-70.25"><time>2025-06-16T02:00:00.5+02:00</time></trkpt>
</trkseg></trk></gpx>"""
TABLE = "Date;Time;Lat;Lon\n15.06.2025;23:59:59,5;-33,5;70°15'W\n16.06.2025;0:00:00,5;-33,6;-70,25"


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("time", "1750000000.5"),
        ("timestamp", "1750000000500"),
        ("Time [µs]", "1750000000500000"),
        ("t", "1750000000500000000"),
        ("time", "2025-06-15T15:06:40.5Z"),
        ("time", "2025-06-15 11:36:40.5-03:30"),
        ("time", "20250615T150640.5Z"),
        ("DateTimeOriginal", "2025:06:15 15:06:40.5"),
        ("time", "6/15/2025 3:06:40.5 PM"),
        ("time", "15 Jun 2025 15:06:40.5 UTC"),
        ("date", "15/06/25 15:06:40.5"),
        ("Date,Time (UTC)", "20250615,15:06:40.5"),
        ("time", "15:06:40.5"),
        ("time", "45823.629635417"),
        ("Time (UTC+2)", "2025-06-15 17:06:40.5"),
        ("Date,Time [GMT-03:30]", "2025-06-15,11:36:40.5"),
        ("time_cest", "17:06:40.5"),
        ("Time (UTC+12)", "03:06:40.5"),
        ("Time (UTC+2)", "1750000000.5"),
        ("Time (UTC+2)", "45823.712968750"),
        ("time", "2025-06-15 11:06:40.5 EDT"),
        ("time,timezone", "2025-06-15 17:06:40.5,+02:00"),
        ("time,Time Zone", "2025-06-15 20:36:40.5,UTC+5:30"),
        ("time,tz", "2025-06-15 17:06:40.5,Europe/Berlin"),
        ("time,timezone", "2025-06-15 17:06:40.5,CEST"),
        ("time,utc_offset", "2025-06-15 11:36:40.5,-3.5"),
        ("time,utc_offset_min", "2025-06-15 17:06:40.5,120"),
        ("time,timezone", "2025-06-15T15:06:40.5Z,+0200"),
        ("utc,timezone", "2025-06-15 15:06:40.5,+0200"),
        ("t,tz,test", "2025-06-15 17:06:40.5,+2,1"),
        ("time,unix_time", "0,1750000000.5"),
    ],
)
def test_times(saved, sonar, header, cells):
    log = read_navigation(saved(f"{header},east,north\n{cells},1,2"), sonar)
    assert_allclose(log.time, [START + 0.5], rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("Latitude (°),Longitude (°)", "-33.5,289.75"),
        ("GPS Lat,GPS Long", "33.5 S,W70.25"),
        ("lat,lng", "33°30'00\"S,-70 15.0"),
        ("lat,,lon,", "33.5,S,70.25,W"),
        ("lat,lon,LatRef,LonRef", "33.5,70.25,South,West"),
        ("Lat (S),Lon (W)", "33.5,70.25"),
        ("Latitude (°S),longitude_deg_west", "-33.5,70.25"),
        ("Latitude (degrees),Longitude (degs)", "-33.5,-70.25"),
        ("lat,Lat (N/S),longitude,Longitude (E/W)", "33.5,S,70.25,W"),
        ("lat_deg,lat_min,lon_deg,lon_min", "-33,30.0,-70,15.0"),
        ("LatDeg,LonDeg,LatMin,LonMin,NS,EW", "33,70,30,15,S,W"),
        ("lat_d,lat_m,lat_s,lon_d,lon_m,lon_s", "-33,29,60,-70,14,60"),
        ("Lat,Min,Sec,,Lon,Min,Sec,", "33,30,0,S,70,15,0,W"),
        ("lat,lon,lat_min,lon_min", "-33.5,-70.25,-34,-71"),
        ("lat (ddmm.mmmm),lon (dddmm.mmmm)", "-3330.0,-07015.0"),
        ("lat_rad,lon_rad", "-0.58468529942,-1.22609379953"),
        ("lat,lon,easting,northing", "-33.5,-70.25,383886,6292580"),
    ],
)
def test_coordinates(saved, sonar, header, cells):
    log = read_navigation(saved(f"frame,{header}\n0,{cells}"), sonar)
    assert log.geographic
    assert_allclose(log.position, [(-70.25, -33.5)], rtol=0, atol=1e-8)


@pytest.mark.parametrize(
    "text",
    [
        "time,east,north,heading,altitude_ft\n0,30.48,1,90,10",
        "time,east_m (m),north,heading_deg,height_m\n,,m,-,m\n0,30.48,1,90,3.048",
        'time,east,north,heading\t,alt\n0.000,"30,48",1,"90,000","3,048"',
        "time,x (ft),y,heading_rad,altimeter,altitude\n0,100,1,1.57079633,3.048,250",
        "time,x,y,heading,altitude\ns,ft,m,deg,cm\n0,100,1,-270,304.8",
        "time,e,n,heading,altitude\n0,100 ft,1 m,90°,3.048m",
    ],
)
def test_units(saved, sonar, text):
    log = read_navigation(saved(text), sonar)
    assert_allclose([*log.position[0], *log.heading, *log.altitude], [30.48, 1, 90, 3.048])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,lat,lon\n05/06/2025 10:00:00,1,2", "line 2.*day or month"),
        ("time,lat,lon\n2025-06-15 10:00,1,2", "line 2.*to the second"),
        ("time,lat,lon\n2025-13-15 10:00:00,1,2", "line 2.*no valid date"),
        ("time,ship_lat,rov_lat,lon\n0,1,2,3", "'ship_lat' and 'rov_lat'"),
        ("time,lat,lon\n0,3330.0,7015.0", "line 2.*is not a longitude"),
        ("time,lat,lon\n0,33.5 W,70.25 S", "line 2"),
        ('time,east,north\n0,"1,234",5', "decimals or thousands"),
        ("time,x,y\n0,4.1,52.1\n1,4.1001,52.1", "degrees or metres"),
        ("time,east,north,yaw\n0,1,2,1.57", "degrees or radians"),
        ("time,lat,lon,altitude\n0,1,2,317", "gps_altitude"),
        ("time,east,north\n1.75E+09,1,2\n1.75E+09,2,2", "lines 2 and 3"),
        ("frame,east,north\n0,1,2\n1,1,2\n0,2,2", "lines 2 and 4"),
        ("time,lat,lon\n0,0,0", "had a fix"),
        ("lat,lon\n1,2", "the time, the frame or the file"),
        ("frame,time,m00\n0,0,1", "--poses"),
        ("<gpx><trk>", "not valid GPX"),
        ("\0\1\2", "CSV in UTF-8"),
        ("", "empty"),
    ],
)
def test_doubt_is_named(saved, sonar, text, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read_navigation(saved(text), sonar)


def test_rows_are_sorted_and_merged_across_north_and_the_date_line(saved, sonar):
    text = "time,lat,lon,hdg\n2,1,179.9999,359\n1,1,179,\n2,1,-179.9999,3\n3,0,0,\n1,,,7"
    log = read_navigation(saved(text), sonar)
    assert log.time.tolist() == [1, 2]
    assert_allclose(abs(log.position), [(179, 1), (180, 1)], rtol=1e-12)
    assert_allclose(log.heading, [7, 1])


def test_file_wins_over_frame_over_time(saved, sonar, pictures):
    path = saved("time,frame,file,east,north\n9,3,two/b.jpg,1,2\n8,2,one/b.jpg,5,6")
    log = read_navigation(path, pictures("/two/a.jpg", "/two/b.jpg"))
    assert (log.frame.tolist(), log.position.tolist()) == ([1], [[1, 2]])
    assert read_navigation(path, sonar).frame.tolist() == [2, 3]


@pytest.mark.parametrize("text", [NMEA, NMEA + "$GPGGA,000001,1.0,N,1.0,E,1*00\n$GPR", GPX, TABLE])
def test_all_formats_agree_across_midnight(saved, sonar, text):
    log = read_navigation(saved(text), sonar)
    assert_array_equal(log.time, [MIDNIGHT - 0.5, MIDNIGHT + 0.5])
    assert_allclose(log.position, [(-70.25, -33.5), (-70.25, -33.6)])
    assert np.isnan(log.altitude).all()


def test_nmea_gives_the_heading_and_not_the_course(saved, sonar):
    assert_array_equal(read_navigation(saved(NMEA), sonar).heading, [271.5, np.nan])


@pytest.mark.parametrize(
    ("file", "first"),
    [
        ("optical/caliterra_drone/nav.csv", (-98.08999167, 30.17122333, np.nan, np.nan)),
        ("optical/seneca_drone/nav.csv", (-83.3057253, 41.0346708, 70.062, 66.111)),
        ("sonar/aracati2017_sparse/poses.csv", (0, 0, 91.25, np.nan)),
    ],
)
def test_real_logs(shared, pictures, file, first):
    path = shared / "data" / file
    names = [line.split(",")[0] for line in path.read_text().splitlines()[1:]]
    log = read_navigation(path, pictures(*names))
    assert log.frame.tolist() == list(range(len(names)))
    assert_allclose([*log.position[0], log.heading[0], log.altitude[0]], first)


@given(st.sampled_from([NMEA, GPX, TABLE]), st.data())
def test_a_damaged_log_is_read_or_refused(saved, sonar, text, data):
    start = data.draw(st.integers(0, len(text)))
    patch = data.draw(st.text('019.,;:-"\n eNS$*<\0é', max_size=6))
    with suppress(InputError):
        log = read_navigation(saved(text[:start] + patch + text[start + 2 :]), sonar)
        assert (np.diff(log.time) > 0).all()
        assert np.nanmax(abs(log.position)) <= 180


def test_one_decimal_comma_among_many_whole_numbers_is_no_thousands_mark(saved, sonar):
    rows = [f"{n};{'1,234' if n == 1 else n};4\N{NO-BREAK SPACE}600,125" for n in range(2000)]
    log = read_navigation(saved("\n".join(["time;east;north", *rows])), sonar)
    assert log.position[1].tolist() == [1.234, 4600.125]


def test_north_and_east_stay_positive_and_minutes_take_the_sign_of_zero_degrees(saved, sonar):
    header = "frame,Latitude (degrees),lat_minutes,Longitude (degrees),lon_minutes"
    log = read_navigation(saved(f"{header}\n0,52,30,-0,15"), sonar)
    assert_allclose(log.position, [(-0.25, 52.5)])


@pytest.mark.parametrize("date", ["05/06/2025", "06/05/2025"])
def test_the_recording_tells_day_from_month(saved, sonar, date):
    table = sonar.table.copy()
    table["time"] -= 10 * 86_400
    path = saved(f"time,east,north\n{date} 15:06:40,1,2")
    assert read_navigation(path, replace(sonar, table=table)).time == START - 10 * 86_400
    with pytest.raises(InputError, match="day or month"):
        read_navigation(path, sonar)


def headed(course, headings, speed=1.0):
    east, north = speed * np.sin(np.radians(course)), speed * np.cos(np.radians(course))
    rows = (f"{k},{k * east},{k * north},{h},0.1" for k, h in enumerate(np.resize(headings, 20)))
    return "t,easting,northing,heading,pitch\n" + "\n".join(rows)


@pytest.mark.parametrize(
    ("text", "heading", "pitch"),
    [
        (headed(170, [2.9, 2.91]), 166.16, 5.73),
        (headed(270, [-1.5]), 274.06, 5.73),
        (headed(0, [2.9, 2.91]), 2.9, 0.1),
        (headed(0, [0, 1, 3], speed=0), 0, 0.1),
        (headed(0, (6 + 0.05 * np.arange(20)) % (2 * np.pi), speed=0), 343.77, 5.73),
    ],
)
def test_the_track_tells_radians_from_degrees(saved, sonar, text, heading, pitch):
    log = read_navigation(saved(text), sonar)
    assert (log.heading[0], log.pitch[0]) == pytest.approx((heading, pitch), abs=0.01)
    assert any("radians" in note for note in log.notes) == (pitch > 1)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (headed(0, [2.9, 2.91], speed=0.01), "degrees or radians"),
        ("time,tz,east,north\n2025-06-15 17:06:40,IST,1,2", "no time zone"),
        ("time,tz,east,north\n2025-10-26 02:30:00,Europe/Berlin,1,2", "in doubt"),
        ("frame,lat,Lon (W)\n0,50,0.1\n1,50,-0.1", "line 3.*has a sign"),
        ("EPSG:99999\na.jpg 1 2", "cannot convert"),
        ("EPSG:4326\na.jpg 46.8 -91.9", "line 2.*east first"),
    ],
)
def test_doubtful_logs_are_refused(saved, pictures, text, words):
    with pytest.raises(InputError, match=words):
        read_navigation(saved(text), pictures("a.jpg"))


def test_attitude_and_depth(saved, sonar):
    header = "frame,east,north,ROV pitch,Sonar pitch (deg),roll_rad,depth_ft,water_depth"
    log = read_navigation(saved(f"{header}\n0,1,2,3,-20,-0.1,10,55"), sonar)
    assert_allclose([log.pitch, log.roll, log.depth], [[-20], [-5.72958], [3.048]], atol=1e-5)
    log = read_navigation(saved("frame,east,north,depth\n0,1,2,deep"), sonar)
    assert np.isnan(log.depth).all()
    assert "depth was not used" in log.notes[0]


def test_ths_is_a_true_heading_unless_void(saved, sonar):
    fix = "GPGGA,150640,3330.0,S,07015.0,W,1,08,0.9,545.4,M,46.9,M,,"
    log = read_navigation(saved(nmea(fix, "HCHDM,1.0,M", "INTHS,9.0,V", "INTHS,77.5,A")), sonar)
    assert log.heading == 77.5


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_unicode_text_from_a_spreadsheet(saved, sonar, encoding):
    log = read_navigation(saved("\ufeff" + TABLE.replace(";", "\t"), encoding), sonar)
    assert_allclose(log.position, [(-70.25, -33.5), (-70.25, -33.6)])


@pytest.mark.parametrize(
    ("system", "position"),
    [("EPSG:4326", "3.0 0.0"), ("WGS84 UTM 31N", "500000 0"), ("+proj=utm +zone=31", "5e5\t0")],
)
def test_odm_geo_txt(saved, pictures, system, position):
    text = f"{system}\nB.JPG {position} 198.6 270 10 -2 0.1 0.2 x\n\na.jpg {position} 198.6 0 0 0\n"
    log = read_navigation(saved(text), pictures("a.jpg", "b.jpg"))
    assert_allclose(log.position, [(3, 0)] * 2, atol=1e-9)
    assert_allclose([log.heading, log.pitch, log.roll], np.c_[[np.nan] * 3, [270, -80, -2]])
    assert np.isnan(log.altitude).all()


def test_a_bag(tmp_path, sonar):
    pytest.importorskip("rosbags")
    from tests.readers import ros

    bag = ros.write(tmp_path / "nav", {"/fix": [ros.fix(52.0, 3.0)] * 2}, "sqlite")
    assert_allclose(read_navigation(bag, sonar).position, [(3, 52)] * 2)


def test_a_data_frame(sonar):
    times = pd.to_datetime([START, START + 0.5], unit="s", utc=True).tz_convert("Asia/Tokyo")
    table = pd.DataFrame({"lat": [1 / 3, 0.5], "lon": 3.0, "heading": [np.nan, 90]}, index=times)
    for given_table in table, table.reset_index(names="timestamp"):
        log = read_navigation(given_table, sonar)
        assert_array_equal(log.time, [START, START + 0.5])
        assert_array_equal(np.c_[log.position, log.heading], [(3, 1 / 3, np.nan), (3, 0.5, 90)])
