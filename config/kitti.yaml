# For bags that `sensor-faults convert` makes from KITTI, or from the synthetic drive.
injector:
  ros__parameters:
    topics: [/lidar/points, /camera/left/image_raw, /camera/right/image_raw]
detector:
  ros__parameters:
    topics: [/faulted/lidar/points]
# The launch starts this second detector where the bag has both topics.
stereo:
  ros__parameters:
    detector: stereo
    topics: [/faulted/camera/left/image_raw, /faulted/camera/right/image_raw]
monitor:
  ros__parameters:
    labels: /labels
    classes: [car]
