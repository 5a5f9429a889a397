version: 1
requirements:
  - {detector: radar, fault: object_dropout, severity: [1, 5], least_ap: 0.3}
  - {detector: radar, most_rce: 90%, least_availability: 95%}
  - {detector: radar, fault: object_dropout, severity: 5, longest_time_to_notice: 1s}
