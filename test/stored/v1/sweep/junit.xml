<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="sensor_faults" tests="7" failures="3" errors="0">
    <testcase classname="radar" name="object_dropout 1: least_ap 0.3" />
    <testcase classname="radar" name="object_dropout 5: least_ap 0.3">
      <failure message="ap is 0.037" />
    </testcase>
    <testcase classname="radar" name="object_dropout 1: least_availability 0.95" />
    <testcase classname="radar" name="object_dropout 5: least_availability 0.95" />
    <testcase classname="radar" name="object_dropout 1: most_rce 0.9" />
    <testcase classname="radar" name="object_dropout 5: most_rce 0.9">
      <failure message="rce is 0.955" />
    </testcase>
    <testcase classname="radar" name="object_dropout 5: longest_time_to_notice 1">
      <failure message="health did not notice it" />
    </testcase>
  </testsuite>
</testsuites>
