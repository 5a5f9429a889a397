from samples import CAMERA, MS, SECOND, TEXT, peak_bytes, write_bag

from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.storage.backlog import HELD_BYTES


def test_chunks_that_all_overlap_are_read_in_order_and_in_bounded_memory(tmp_path):
    """As `corrupt` writes a delay: each chunk has a prompt message, and one that is due much later."""

    def payload(number):
        return bytes([number]) * (1 << 20)

    def written():
        for number in range(90):
            yield TEXT, number * MS, bytes([number])
            yield CAMERA, 20 * SECOND - number * MS, payload(number)

    path, times = write_bag(tmp_path / "late.mcap", written()), []

    def read():
        with open_bag(path) as bag:
            for message in bag.messages():
                times.append(message.time)
                if message.topic == CAMERA.topic:
                    assert message.data == payload((20 * SECOND - message.time) // MS)

    assert peak_bytes(read) < 2 * HELD_BYTES
    assert times == sorted(time for _, time, _ in written())
