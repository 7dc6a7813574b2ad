"""Wait until a Deployment has rolled out; if it does not, say why.  Usage: wait_for_rollout.py NAME [SECONDS]"""

import sys

import trio

import korvid


async def main(name: str, seconds: str = "300") -> int:
    async with korvid.open_cluster() as cluster:
        await cluster.get("deployments", name)  # raises korvid.NotFound
        with trio.move_on_after(float(seconds)):
            async with cluster.watch("deployments", name) as events:
                async for event in events:
                    if event.type not in ("added", "modified"):
                        continue
                    wanted, status = event.object["spec"]["replicas"], event.object["status"]
                    counts = [status.get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")]
                    print(f"{name}: {counts[1]} of {wanted} updated, {counts[2]} available")
                    seen = status.get("observedGeneration") == event.object["metadata"]["generation"]
                    if seen and counts == [wanted] * 3:
                        return 0
        print((await cluster.diagnose("deployments", name)).to_text())
        return 1


if __name__ == "__main__":
    sys.exit(trio.run(main, *sys.argv[1:]))
