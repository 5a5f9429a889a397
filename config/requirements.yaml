# For `sensor-faults sweep --require`. These suit the quick suite on the synthetic drive.
version: 1
requirements:
  - {detector: lidar, fault: fog, least_ap: 0.7}
  - {detector: fusion, fault: darkness, most_rce: 10%}
  - {detector: fusion, least_availability: 95%}
  - {detector: lidar, fault: [sector_blockage, delay], severity: [3, 5], longest_time_to_notice: 1s}
