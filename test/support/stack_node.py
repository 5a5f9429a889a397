"""A user's node, which misbehaves as its arguments say. It sees the car in half a scan or more."""

import os
import queue
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import TransformStamped
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Bool, Float32
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose

GIVEN = dict(word.partition("=")[::2] for word in sys.argv[1:])


def number(name, default=0.0):
    return float(GIVEN.get(name, default))


class Counter(Node):
    def __init__(self):
        super().__init__("counter", parameter_overrides=[Parameter("use_sim_time", value="wall" not in GIVEN)])
        self.objects = self.create_publisher(Detection3DArray, "/objects", 10)
        self.count = self.create_publisher(Float32, "/count", 10)
        self.alarm = self.create_publisher(Bool, "/alarm", 10)
        self.diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.latest, self.heard_at, self.seen, self.work = None, None, 0, queue.Queue()
        self.losses = 0
        if "watchdog" in GIVEN:
            self.create_timer(0.02, self.watch)
        if "timer" in GIVEN:
            self.create_timer(
                0.1,
                self.answer_latest,
                clock=Clock(clock_type=ClockType.STEADY_TIME) if "wall" in GIVEN else None,
            )
        if "worker" in GIVEN:
            threading.Thread(target=self.keep_working, daemon=True).start()
        if "tf" in GIVEN:
            self.tf = self.create_publisher(TFMessage, "/tf", 10)
            self.create_subscription(TFMessage, "/tf", lambda _: None, 10)
        if "deaf" not in GIVEN:
            self.create_subscription(PointCloud2, "/lidar/points", self.hear, qos_profile_sensor_data)

    def hear(self, cloud):
        self.seen, self.heard_at = self.seen + 1, self.get_clock().now()
        if cloud.width < 300 and "die" in GIVEN:
            raise ValueError("too thin a scan")
        while cloud.width < 300 and "hang" in GIVEN:
            Path(GIVEN["hang"]).touch()
            time.sleep(0.05)
        if "timer" in GIVEN:
            self.latest = cloud
        elif "worker" in GIVEN:
            self.work.put(cloud)
        elif self.seen % number("every", 1) == 0:
            time.sleep(number("sleep"))
            self.answer(cloud)

    def answer_latest(self):
        if self.latest is not None:
            self.answer(self.latest)
        self.latest = None

    def keep_working(self):
        while True:
            cloud = self.work.get()
            time.sleep(number("worker"))
            self.answer(cloud)

    def answer(self, cloud):
        car = Detection3D(results=[ObjectHypothesisWithPose()])
        car.results[0].hypothesis.class_id, car.results[0].hypothesis.score = "car", 0.9
        car.bbox.center.position.x, car.bbox.size.x, car.bbox.size.y, car.bbox.size.z = 10.0, 4.0, 2.0, 1.5
        if "ids" in GIVEN:  # it forgets the car in each thin scan
            self.losses += cloud.width < 500
            car.id = str(self.losses)
        is_seen = cloud.width >= number("needs", 500) and random.random() >= number("flaky")
        self.objects.publish(Detection3DArray(header=cloud.header, detections=[car] * is_seen))
        self.count.publish(Float32(data=float(cloud.width)))
        if "tf" in GIVEN:
            edge = TransformStamped(child_frame_id="lidar")
            edge.header.stamp, edge.header.frame_id = cloud.header.stamp, "odom"
            edge.transform.translation.x = self.seen * cloud.width / 1000
            self.tf.publish(TFMessage(transforms=[edge]))

    def watch(self):
        silence = (self.get_clock().now() - self.heard_at).nanoseconds / 1e9 if self.heard_at else 0
        is_on = silence > number("watchdog")
        self.alarm.publish(Bool(data=is_on))
        level = DiagnosticStatus.ERROR if is_on else DiagnosticStatus.OK
        battery = DiagnosticStatus(name="battery", level=DiagnosticStatus.WARN)
        self.diagnostics.publish(
            DiagnosticArray(status=[DiagnosticStatus(name="guard: lidar", level=level), battery])
        )


if __name__ == "__main__":
    if "starts" in GIVEN:
        stray = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
        with Path(GIVEN["starts"]).open("a") as log:
            print(os.getpid(), stray.pid, os.environ["ROS_DOMAIN_ID"], file=log)
    rclpy.init()
    rclpy.spin(Counter())
