# With `sweep --vary duration`, severities 1 to 5 lose 2, 4, 6, 8 and 10 scans of a 10 Hz LiDAR, from frame 60 on.
faults:
  - {type: outage, topic: /lidar/points, start: 6s, duration: 1s}
