"""The injector on a machine that stalls, and on a disk that fills."""

import resource
import signal

import pytest
from samples import SECOND, TEXT, text_bytes

from corruption_injector.engine.ledger import read_ledger
from corruption_injector.messages.message import Message, Stream
from corruption_injector.ros.runtime import message_class

pytestmark = [pytest.mark.slow, pytest.mark.mostly_waiting]
IMU = Stream.of("/imu", "sensor_msgs/msg/Imu")


def test_a_delayed_imu_loses_nothing_to_a_stall_of_three_seconds_at_a_kilohertz(peer, start, client):
    injector = start("inject", "--fault=delay:1@/imu")
    heard, publisher = peer.listen("/faulted/imu", IMU.msgtype, 4000), peer.advertise("/imu", IMU.msgtype, 4000)
    peer.connect(publisher, heard, message := message_class(IMU.msgtype)())
    injector.process.send_signal(signal.SIGSTOP)
    for message.header.stamp.sec in range(1, 3001):
        publisher.publish(message)
    injector.process.send_signal(signal.SIGCONT)
    peer.until(lambda: Message(IMU, 0, heard[-1]).stamp == 3000 * SECOND)
    stamps = [stamp // SECOND for data in heard if (stamp := Message(IMU, 0, data).stamp)]
    (flow,) = client().status().topics
    assert (stamps, flow.lost, flow.shed) == (list(range(1, 3001)), 0, 0)


def test_a_disk_that_fills_and_is_freed_costs_no_message_and_fails_the_run(peer, start, tmp_path):
    ledger = tmp_path / "ledger"
    injector = start("inject", "--fault=delay:1@/chatter", "--ledger", ledger)
    heard = peer.listen("/faulted/chatter", TEXT.msgtype, raw=False)
    peer.connect(publisher := peer.advertise(TEXT.topic, TEXT.msgtype, 100), heard, text_bytes("ping"))

    def relay(word, count):
        for _ in range(count):
            publisher.publish(text_bytes(word))
        peer.until(lambda: sum(each.data == word for each in heard) == count)

    relay("before", 20)
    first = len(list(read_ledger(ledger)))
    room, _ = resource.prlimit(injector.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(injector.process.pid, resource.RLIMIT_FSIZE, (ledger.stat().st_size + 50, room))
    relay("full", 7)
    resource.prlimit(injector.process.pid, resource.RLIMIT_FSIZE, (room, room))
    relay("freed", 2)
    assert injector.interrupt() == 2
    assert f"lacks 7 of {first + 9} records ({first} to {first + 6})" in injector.err
    assert [record.sequence for record in read_ledger(ledger)] == [*range(first), first + 7, first + 8]
