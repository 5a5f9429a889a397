"""What a component may know of a bag before it is played: its topics, and its static tf."""

from collections.abc import Callable

from corruption_injector.bags.bag_rig import static_tf
from corruption_injector.bags.reader import Bag
from corruption_injector.messages.message import Stream
from corruption_injector.rig.kinds import has_telling_content
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import RigFile


def rig_of_topics(bag: Bag, stated: RigFile | None = None) -> Rig:
    """Return a rig that knows each topic's kind. It has no calibration, of which a bag may hold two copies."""
    rig = Rig(stated)
    rig.stated.check_topics([topic.name for topic in bag.topics])
    rig.announce(topic.stream for topic in bag.topics)
    for topic in bag.topics:
        if has_telling_content(topic.stream) and (first := bag.first(topic)):
            rig.feed(first)
    return rig


def feed_static_tf(bag: Bag, rig: Rig, wants: Callable[[Stream], bool]) -> None:
    """Give a rig the wanted static tf, which holds for all time however late it was recorded."""
    for message in static_tf(bag):
        if wants(message.stream):
            rig.feed(message)
