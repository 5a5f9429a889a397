version: 1
seed: 4
faults:
- start: 0.1
  duration: 0.2
  id: fog
  type: fog
  topic: /lidar/points
  severity: 3
