"""The page's way to the injector. Each call can wait for seconds, so they have a thread of their own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Protocol

import yaml
from pydantic import BaseModel, ConfigDict

from corruption_injector.errors import InputError, suggest
from corruption_injector.faults.registry import all_faults, content_name, find_fault
from corruption_injector.messages.message import Stream
from corruption_injector.ros.status import Status
from corruption_injector.scenario.schedule import Schedule

from ..pictures.board import NEVER, Board, Dated
from ..pictures.sensor_cache import SensorPair

STATUS_PERIOD, IDLE_PERIOD = 0.5, 0.1


class Client(Protocol):
    """The part of `InjectorClient` that the dashboard uses."""

    def status(self) -> Status: ...
    def set(self, fault: str, **settings: Any) -> str: ...
    def clear(self, fault: str = ...) -> None: ...
    def close(self) -> None: ...


class SetFault(BaseModel):
    """The dashboard's request to set a fault."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    type: str
    severity: float
    topic: str = ""
    id: str = ""
    settings: dict[str, str] = {}


class ClearFault(BaseModel):
    """The dashboard's request to clear faults."""

    model_config = ConfigDict(extra="forbid")

    id: str


def catalogue() -> dict[str, Any]:
    schedule = Schedule.model_json_schema()["properties"]
    return {"faults": [fault.describe() for fault in all_faults()], "schedule": schedule}


class Controls:
    """The dashboard's connection to the injector, whose calls run on their own thread."""

    def __init__(self, board: Board, connect: Callable[[], Client]) -> None:
        """`connect` raises an InputError that says why there is no injector. It is tried again."""
        self._board, self._connect = board, connect
        self._thread = ThreadPoolExecutor(1, "dashboard-controls")
        self._client: Client | None = None
        self._status = NEVER
        self._problem: str | None = None

    async def follow(self) -> None:
        """Keeps the status fresh while someone watches."""
        while True:
            if self._board.is_watched:
                await self._run(self._look)
            await asyncio.sleep(STATUS_PERIOD if self._board.is_watched else IDLE_PERIOD)

    async def set(self, wish: SetFault) -> None:
        fault = find_fault(wish.type)
        known = [*Schedule.model_fields, *fault.params.model_fields]
        if unknown := [key for key in wish.settings if key not in known]:
            raise InputError(f"{fault.name} has no setting '{unknown[0]}'. {suggest(unknown[0], known)}")
        flag = f"{fault.name}:{wish.severity:g}" + (f"@{wish.topic}" if wish.topic else "")
        await self._command(lambda client: client.set(flag, id=wish.id or None, **wish.settings))

    async def clear(self, wish: ClearFault) -> None:
        await self._command(lambda client: client.clear(wish.id))

    def state(self) -> dict[str, Any]:
        status: Status | None = self._status.value
        streams = [Stream(each.input, each.type or "", True) for each in status.topics] if status else []
        return {
            "status": status,
            "age": self._status.age,
            "problem": self._problem,
            "kinds": {each.topic: content_name(each) for each in streams},
            "specs": _specs(self._board.scenario),
        }

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        if self._client:
            self._client.close()

    async def _command(self, act: Callable[[Client], Any]) -> None:
        def act_and_look() -> None:
            act(self._connected())
            self._look()

        await self._run(act_and_look)

    async def _run(self, call: Callable[[], None]) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, call)

    def _connected(self) -> Client:
        self._client = self._client or self._connect()
        return self._client

    def _look(self) -> None:
        try:
            status = self._connected().status()
        except InputError as error:
            self._problem = str(error)
            return
        self._status, self._problem = Dated.now(status), None
        pairs = (SensorPair(each.input, each.output, each.type or "") for each in status.topics)
        self._board.pairs = [pair for pair in pairs if pair.kind]


@lru_cache(1)
def _specs(scenario: str) -> list[dict[str, Any]]:
    """Each fault as it was written, which the status does not give and a change must start from."""
    return list(yaml.safe_load(scenario)["faults"]) if scenario else []
