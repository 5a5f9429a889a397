from samples import TEXT

from corruption_injector.messages.message import Message, Stream
from corruption_injector.runtime.bus import Bus
from corruption_injector.runtime.component import Component
from corruption_injector.runtime.loop import Tick, run


class Echo(Component):
    """Repeats one topic on another after a delay."""

    def __init__(self, source, target, delay):
        self.source, self.target, self.delay, self.held = source, Stream.of(target, TEXT.msgtype), delay, []

    def wants(self, stream):
        return stream.topic == self.source

    def feed(self, message):
        self.held.append(Message(self.target, message.time + self.delay, message.data))
        return self.advance(message.time)

    def advance(self, now):
        return [self.held.pop(0) for each in list(self.held) if each.time <= now]


def test_a_part_hears_those_before_it_at_their_own_times_and_not_at_the_drivers():
    parts = [Echo(TEXT.topic, "/a", 7), Echo("/a", "/b", 2), Echo("/a", "/c", 0), Echo("/other", "/d", 0)]
    source = [Tick(0, 0, Message(TEXT, 0, b"")), Tick(20, 20, None)]
    published = run(source, Bus([("echo", each) for each in parts]))
    assert [(each.topic, each.time) for each in published] == [("/a", 7), ("/c", 7), ("/b", 9)]
