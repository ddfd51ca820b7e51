"""An array of the agent's, which entries of a graph share."""

from harness.agent import wire
from harness.agent.wire import Code, DLDevice, Handle
from harness.gateway.held import Held
from harness.gateway.worker import Worker


class Storage(Held):
    def __init__(self, worker: Worker, device: DLDevice, size: int) -> None:
        super().__init__(free=self._give_back)
        self._worker, self.device, self.size = worker, device, size
        # The agent aligns every array, whatever its type.
        self.handle: int = worker.service(Code.ALLOCATE, device, size, 0, None)
        worker.graph_storage.add(self.handle)

    def write(self, tensor: wire.Tensor, data: memoryview) -> None:
        size = wire.pack_size(len(data))
        self._worker.request(Code.COPY_TO, wire.pack_tensor(tensor), size, data)

    def _give_back(self) -> None:
        self._worker.graph_storage.remove(self.handle)
        if not self._worker.lost:
            self._worker.service(Code.FREE_DATA, self.device, Handle(self.handle))
