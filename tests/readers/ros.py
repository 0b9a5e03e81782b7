"""Bags as drivers write them. A message is its type and its fields; the others are left at zero."""

import sqlite3
from contextlib import closing
from functools import cache

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tests.readers.writers import START, ping
from tilemosaic.readers.ros.definitions import DEFINITIONS, definition

BEARINGS = -30, 30  # degrees, of the first beam and the last
STEP = 0.01


def picture(samples, encoding):
    if encoding == "png":
        return "sensor_msgs/msg/CompressedImage", {"data": cv2.imencode(".png", samples)[1].ravel()}
    rows = np.pad(samples.reshape(len(samples), -1).view("u1"), ((0, 0), (0, 2)))
    size = {"height": len(samples), "width": samples.shape[1], "step": rows.shape[1]}
    return "sensor_msgs/msg/Image", size | {"encoding": encoding, "data": rows.ravel()}


def projected(samples, bearings=BEARINGS):
    angles = np.radians(np.linspace(*bearings, samples.shape[1]))
    dtype = {"u1": 0, "u2": 2, "u4": 4, "f4": 8}[samples.dtype.str[1:]]
    image = {"dtype": dtype, "is_bigendian": samples.dtype.byteorder == ">"}
    return "marine_acoustic_msgs/msg/ProjectedSonarImage", {
        "ping_info": {"sound_speed": 1500},
        "beam_directions": [{"y": -np.sin(angle), "z": np.cos(angle)} for angle in angles],
        "ranges": (np.arange(len(samples)) + 0.5) * STEP,
        "image": image | {"data": np.frombuffer(samples.tobytes(), "u1")},
    }


def oculus_ping(samples, gamma=127):
    return "sonar_oculus/msg/OculusPing", _oculus(samples) | {
        "fire_msg": {"gamma": gamma},
        "num_ranges": len(samples),
        "ping": picture(samples, "png")[1],
    }


def ensta_ping(samples, gains=None):
    rows, beams = samples.shape
    return "oculus_interfaces/msg/Ping", _oculus(samples) | {
        "n_ranges": rows,
        "n_beams": beams,
        "sample_size": samples.itemsize,
        "step": beams * samples.itemsize + 4 * (gains is not None),
        "ping_data": np.frombuffer(ping(samples, gains=gains), "u1"),
    }


SONARS = {"projected": projected, "oculus": oculus_ping, "ensta": ensta_ping}


def fix(latitude, longitude, status=0):
    fields = {"latitude": latitude, "longitude": longitude, "status": {"status": status}}
    return "sensor_msgs/msg/NavSatFix", fields


def imu(yaw_pitch_roll):
    return "sensor_msgs/msg/Imu", {"orientation": _quaternion(yaw_pitch_roll)}


def odometry(position, yaw_pitch_roll, frame="odom"):
    pose = {"position": dict(zip("xyz", position, strict=True))}
    pose["orientation"] = _quaternion(yaw_pitch_roll)
    return "nav_msgs/msg/Odometry", {"header": {"frame_id": frame}, "pose": {"pose": pose}}


def write(path, topics, kind="ros1", *, clocks=None, recorded=lambda second: second):
    """A message a second on each topic. `clocks` gives the second at which a topic's stamps start.

    The kind is "ros1", "mcap", "sqlite", or "humble", which is SQLite without definitions.
    """
    pytest.importorskip("rosbags")
    from rosbags import rosbag1, rosbag2

    store = _store(kind == "ros1")
    serialise = store.serialize_ros1 if kind == "ros1" else store.serialize_cdr
    plugin = rosbag2.StoragePlugin.MCAP if kind == "mcap" else rosbag2.StoragePlugin.SQLITE3
    options = {"version": 9, "storage_plugin": plugin}
    with rosbag1.Writer(path) if kind == "ros1" else rosbag2.Writer(path, **options) as writer:
        for topic, messages in topics.items():
            connection = writer.add_connection(topic, messages[0][0], typestore=store)
            for second, (name, fields) in enumerate(messages):
                stamp = {"stamp": {"sec": (clocks or {}).get(topic, START) + second}}
                message = _built(store, name, fields | {"header": fields.get("header", {}) | stamp})
                writer.write(
                    connection, (START + recorded(second)) * 10**9, serialise(message, name)
                )
    if kind == "humble":
        with closing(sqlite3.connect(next(path.glob("*.db3")))) as database:
            database.executescript(
                "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3"
            )
    return path


def _oculus(samples):
    return {"bearings": np.linspace(*BEARINGS, samples.shape[1]) * 100, "range_resolution": STEP}


def _quaternion(angles):
    return dict(
        zip("xyzw", Rotation.from_euler("ZYX", angles, degrees=True).as_quat(), strict=True)
    )


@cache
def _store(first):
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if first else Stores.LATEST)
    for name in DEFINITIONS:
        store.register(get_types_from_msg(definition(name), name))
    return store


def _built(store, name, given):
    def value(node, content):
        kind, detail = node[0].name, node[1]
        if kind == "NAME":
            return _built(store, detail, content or {})
        if kind == "BASE":
            return content or ("" if detail[0] == "string" else 0)
        item, length = detail
        if item[0].name == "NAME":
            return [value(item, each) for each in content or []]
        return np.asarray(np.zeros(length) if content is None else content).astype(item[1][0])

    fields = store.fielddefs[name][1]
    return store.types[name](*(value(node, given.get(field)) for field, node in fields))
