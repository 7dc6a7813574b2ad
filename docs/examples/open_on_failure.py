"""Wait for a pod to fail, open the TUI on it, and afterwards list what the user did."""

import trio

import korvid


async def failing_pod() -> str:
    async with korvid.open_cluster() as cluster, cluster.watch("pods") as events:
        async for event in events:
            status = event.object.get("status", {})
            restarted = any(each["restartCount"] and not each["ready"] for each in status.get("containerStatuses", []))
            if restarted or status.get("phase") == "Failed":
                break
    return str(event.object["metadata"]["name"])


async def main() -> None:
    name = await failing_pod()
    async with trio.open_nursery() as nursery:
        tui: korvid.Tui = await nursery.start(korvid.run_tui)
        async with tui.events() as events:
            await tui.send(f"pods --field-selector metadata.name={name}")
            tui.flash(f"{name} is failing: w says why")
            done = [event.command async for event in events if event.origin == "user"]  # until the user quits
    print(f"{name} failed, and you ran: {', '.join(done)}")


if __name__ == "__main__":
    trio.run(main)
