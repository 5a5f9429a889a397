<launch>
  <arg name="topics" default="/lidar/points"/>
  <arg name="node_name"/>
  <executable cmd="$(dirname)/probe.py in --ros-args -r __node:=$(var node_name) -r in:=$(var topics)"/>
</launch>
