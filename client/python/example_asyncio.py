"""Plans new job files as one fleet: python example_asyncio.py HOST:PORT FILE ..."""

import asyncio
import sys

from meshplan import AsyncClient
from meshplan.v1.fleet_pb2 import FleetFile, FleetJobStatus


async def main(address: str, *paths: str) -> None:
    async with AsyncClient(address) as client:
        jobs = await asyncio.gather(*map(client.load_job, paths))
        async for reply in client.plan_fleet(FleetFile(desired=job) for job in jobs):
            for job in reply.jobs:
                print(job.desired_file, FleetJobStatus.Name(job.status))


asyncio.run(main(*sys.argv[1:]))
