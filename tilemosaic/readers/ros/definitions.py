"""The fields of sonar messages, for ROS 2 bags from before Iron, which do not hold them."""

DEFINITIONS = {
    "marine_acoustic_msgs/msg/PingInfo": """
        float32 frequency; float32 sound_speed; float32[] tx_beamwidths; float32[] rx_beamwidths
    """,
    "marine_acoustic_msgs/msg/SonarImageData": """
        bool is_bigendian; uint32 dtype; uint32 beam_count; uint8[] data
    """,
    "marine_acoustic_msgs/msg/ProjectedSonarImage": """
        std_msgs/Header header; PingInfo ping_info; geometry_msgs/Vector3[] beam_directions;
        float32[] ranges; SonarImageData image
    """,
    "oculus_interfaces/msg/Ping": """
        std_msgs/Header header; uint32 ping_id; uint32 ping_firing_date; float64 range;
        float64 gain_percent; float64 frequency; float64 speed_of_sound_used;
        float64 range_resolution; float64 temperature; float64 pressure; uint8 master_mode;
        bool has_gains; uint16 n_ranges; uint16 n_beams; uint32 step; uint8 sample_size;
        int16[] bearings; uint8[] ping_data
    """,
    "sonar_oculus/msg/OculusFire": """
        std_msgs/Header header; uint8 mode; uint8 gamma; uint8 flags; float64 range; float64 gain;
        float64 speed_of_sound; float64 salinity
    """,
    "sonar_oculus/msg/OculusPing": """
        std_msgs/Header header; OculusFire fire_msg; uint32 ping_id; uint16 part_number;
        uint32 start_time; int16[] bearings; float64 range_resolution; uint32 num_ranges;
        uint32 num_beams; sensor_msgs/CompressedImage ping
    """,
}


def definition(name: str) -> str:
    """As the text of a `.msg` file."""
    return "\n".join(field.strip() for field in DEFINITIONS[name].split(";"))
