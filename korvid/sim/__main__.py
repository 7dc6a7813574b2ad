"""Prints its port, then serves until its input closes. With PODS RATE SEED PATTERN, a generated load and no shop."""

import gc
import sys
import threading

from korvid.sim.load import Load
from korvid.sim.server import Server
from korvid.sim.shop import Shop
from korvid.sim.world import World

world = World()
if sys.argv[1:]:
    gc.disable()  # a collection over all the pods would stall the stream
    pods, rate, seed, pattern = sys.argv[1:]
    load = Load(world, int(pods), int(rate), int(seed), pattern)
    server = Server(world, lambda pod, query: iter(()))
    server.extras = {"/load/start": load.start, "/load/stop": load.stop}
else:
    shop = Shop(world)
    server = Server(world, shop.log)
    threading.Thread(target=shop.live, daemon=True).start()
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()
