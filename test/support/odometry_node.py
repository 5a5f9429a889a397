"""A user's plain rclpy node, which takes the wheels' word for where it is."""

import rclpy
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.parameter import Parameter

rclpy.init()
node = Node("follower", parameter_overrides=[Parameter("use_sim_time", value=True)])
estimate = node.create_publisher(Odometry, "/estimate", 10)
node.create_subscription(Odometry, "/odom", estimate.publish, 10)
rclpy.spin(node)
