"""Sharp, measurable mosaics from imaging-sonar and camera surveys."""
