"""tf for any number of robots: one tree for each namespace that has tf topics."""

from collections.abc import Sequence

from ..geometry.tf_tree import TfTree
from ..messages.message import Message
from ..messages.topic_names import without_copy_prefix
from ..messages.transforms import Transforms, add_moving
from .sensor import UnknownFactError, rig_file_advice


def namespace_of(tf_topic: str) -> str:
    """Return '/robot1' for /robot1/tf, and '' for /tf. A faulted or clean copy has its original's."""
    return without_copy_prefix(tf_topic).rpartition("/")[0]


class TfTrees:
    """A tf tree for each namespace, since robots often use the same frame names."""

    def __init__(self) -> None:
        self._trees: dict[str, TfTree] = {"": TfTree()}
        self._chosen: dict[tuple[str, str, str | None], TfTree] = {}
        self._chosen_at = 0
        self._by_topic: dict[str, TfTree] = {}

    @property
    def revision(self) -> int:
        return sum(tree.revision for tree in self._trees.values())

    def feed(self, message: Message) -> None:
        if (tree := self._by_topic.get(topic := message.stream.topic)) is None:
            tree = self._by_topic[topic] = self._trees.setdefault(namespace_of(topic), TfTree())
        if message.stream.is_static_tf:
            Transforms.decode(message.data).add_to(tree, is_static=True)
        else:
            add_moving(message.data, tree)

    def forget_motion(self) -> None:
        for tree in self._trees.values():
            tree.forget_motion()

    def tree_for(self, topic: str, frame: str = "", stated: str | None = None) -> TfTree:
        """Return the tree of the robot that publishes `topic` in `frame`. `stated` is a tf topic of its own."""
        if len(self._trees) == 1:
            return self._trees[""]
        if self._chosen_at != self.revision:
            self._chosen, self._chosen_at = {}, self.revision
        if (key := (topic, frame, stated)) not in self._chosen:
            self._chosen[key] = self._choose(*key)
        return self._chosen[key]

    def _choose(self, topic: str, frame: str, stated: str | None) -> TfTree:
        path = f"{namespace_of(stated)}/" if stated else without_copy_prefix(topic)
        enclosing = sorted((name for name in self._trees if path.startswith(f"{name}/")), key=len, reverse=True)
        others = sorted(self._trees.keys() - set(enclosing))
        if len(enclosing) > 1 or stated:
            return self._layered(enclosing)
        # The topic is in no robot's namespace. Trees that share no child frame can simply be joined.
        holders = [name for name in others if frame.lstrip("/") in self._trees[name].frames]
        for names in (["", *others], ["", *holders]):
            children = [self._trees[name].children for name in names]
            if sum(map(len, children)) == len(set().union(*children)):
                return self._layered(names)
        if frame.lstrip("/") in self._trees[""].frames or len(holders) == 1:
            return self._layered(["", *holders[:1]] if len(holders) == 1 else [""])
        advice = rig_file_advice(topic, f"tf: {holders[0]}/tf")
        raise UnknownFactError(f"{' and '.join(holders)} each have a frame '{frame}' in their tf ({advice})")

    def _layered(self, names: Sequence[str]) -> TfTree:
        return TfTree.layered(*(self._trees[name] for name in names))
