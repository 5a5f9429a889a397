"""Where the nodes publish. Launch files and the command line import this, so it needs no library."""

DETECTIONS_TOPIC = "/detector/detections"
HEALTH_TOPIC = "/health/report"
FUSED_TOPIC, WEIGHTS_TOPIC, MARKERS_TOPIC = "/fusion/detections", "/fusion/weights", "/fusion/markers"
