import asyncio
import os

from evalmake.files import write_json
from evalmake.liveness import Process
from evalmake.models.base import Seat
from evalmake.store.lease import Claim, lease


def test_a_job_on_another_node_is_waited_for_while_it_beats_whatever_its_clock_says(tmp_path):
    seat, ticket, beats = Seat("m", tmp_path, asks=frozenset("a")), tmp_path / "1", []

    def beat():
        beats.append(Claim(Process("another node", 1, 0), 0, 1, seat.asks, timeout=0.5, beat=len(beats)))
        write_json(ticket, beats[-1])
        os.utime(ticket, (0, 0))

    async def keep_beating():
        for _ in range(15):
            await asyncio.sleep(0.05)
            beat()

    async def take_over():
        old_job = asyncio.create_task(keep_beating())
        async with lease(tmp_path, seat, timeout=60):
            assert old_job.done()

    beat()
    asyncio.run(take_over())
    assert not list(tmp_path.iterdir())
