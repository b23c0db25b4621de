"""Plans new job files as one fleet: python example_asyncio.py HOST:PORT FILE ..."""

import asyncio
import sys

from meshplan import AsyncClient
from meshplan.v1 import CONCLUSION_FAIL, CONCLUSION_PASS, FleetFile, FleetJobStatus


async def main(address: str, *paths: str) -> int:
    async with AsyncClient(address) as client:
        jobs = await asyncio.gather(*map(client.load_job, paths))
        async for reply in client.plan_fleet(FleetFile(desired=job) for job in jobs):
            for job in reply.jobs:
                print(job.desired_file, FleetJobStatus.Name(job.status))
    # Only the last reply has the conclusion.
    return {CONCLUSION_PASS: 0, CONCLUSION_FAIL: 1}.get(reply.conclusion, 2)


sys.exit(asyncio.run(main(*sys.argv[1:])))
