version: 1
seed: 7
intensity_max:
  /lidar/points: 1.0
faults:
- start: 0.2
  duration: 0.5
  ramp: 0.1
  id: density_decrease
  type: density_decrease
  severity: 4.0
  params:
    fraction: 0.8
- start: 0.6
  duration: 0.1
  id: local_gaussian_noise
  type: local_gaussian_noise
  severity: 3
- start: 0.4
  duration: 0.2
  every: 0.3
  id: object_noise
  type: object_noise
  severity: 5.0
  topic: /radar/*
- start: 0.5
  probability: 0.9
  id: slow_link
  type: delay
  topic: /lidar/points
  params:
    latency: 0.02
  severity: 3
- start: 0.6
  duration: 0.1
  id: outage
  type: outage
  topic: /radar/objects
  severity: 3
- start: 0.3
  id: stuck_frame
  type: stuck_frame
  topic: /lidar/points
  severity: 3
