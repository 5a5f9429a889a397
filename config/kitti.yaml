# For bags that `sensor-faults convert` makes from KITTI, or from the synthetic drive.
injector:
  ros__parameters:
    topics: [/lidar/points, /camera/left/image_raw, /camera/right/image_raw]
detector:
  ros__parameters:
    topic: /faulted/lidar/points
monitor:
  ros__parameters:
    labels: /labels
    sensors: [/lidar/points]
    classes: [car]
