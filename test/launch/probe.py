#!/usr/bin/env python3
"""A node that subscribes to the names in its arguments or, with --container, loads such nodes as components.

The container speaks composition_interfaces and gives each component only its request's rules, as rclcpp's does.
"""

import sys
from contextlib import suppress

import rclpy
from composition_interfaces.srv import LoadNode
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage


def load(request, response):
    arguments = ["--ros-args", *(word for rule in request.remap_rules for word in ("-r", rule))]
    node = Node(
        request.node_name, namespace=request.node_namespace, cli_args=arguments, use_global_arguments=False
    )
    if request.plugin_name == "probe::Driver":
        node.create_publisher(String, "out", 1)
    else:
        node.create_subscription(String, "in", print, 1)
    components.append(node)
    response.success, response.full_node_name = True, node.get_fully_qualified_name()
    return response


rclpy.init()
probe, components = Node("probe"), []
(name,) = remove_ros_args(sys.argv)[1:]
if name == "--container":
    probe.create_service(LoadNode, "~/_container/load_node", load)
    probe.create_subscription(TFMessage, "/tf", print, 1)  # as a C++ listener that is given no node does
else:
    probe.create_subscription(String, name, print, 1)
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(probe)
