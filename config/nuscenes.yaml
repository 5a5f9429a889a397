# For bags that `sensor-faults convert` makes from nuScenes.
injector:
  ros__parameters:
    topics:
      - /lidar/points
      - /camera/front/image_raw/compressed
      - /camera/front_left/image_raw/compressed
      - /camera/front_right/image_raw/compressed
      - /camera/back/image_raw/compressed
      - /camera/back_left/image_raw/compressed
      - /camera/back_right/image_raw/compressed
detector:
  ros__parameters:
    topics: [/faulted/lidar/points]
monitor:
  ros__parameters:
    labels: /labels
    classes: [car]
    max_range: 50.0
    # Scans come at 20 Hz but labels at 2 Hz, so the window is longer and a frame's stamps must be closer.
    tolerance: 10ms
    window: 5s
