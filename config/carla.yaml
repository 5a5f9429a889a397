# For recordings of the CARLA ROS bridge's default vehicle. `sensor-faults convert` adds their labels.
injector:
  ros__parameters:
    topics: [/carla/ego_vehicle/lidar, /carla/ego_vehicle/rgb_front/image]
detector:
  ros__parameters:
    topics: [/faulted/carla/ego_vehicle/lidar]
monitor:
  ros__parameters:
    labels: /labels
    classes: [car]
